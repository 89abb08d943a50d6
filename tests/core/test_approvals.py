import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.approvals.policy import Action, Policy, grantable_parts, rule_on

ALLOW = ["git status", "git log *", "npm test*", "echo *", "cat *", "cd *"]
FRAMES = [
    *("{}", "echo a; {}", "echo a && {}", "echo a || {}", "echo a | {}", "echo a & {}", "echo a\n{}", "({})"),
    *("{{ {}; }}", "echo $({})", 'echo "$({})"', "echo `{}`", "cat <({})", "if echo a; then {}; fi", "! {}"),
    *("for f in a b; do {}; done", "{} >log 2>&1", "bash -lc '{}'", "cat <<END\n$({})\nEND", "cat <<END\n`{}`\nEND"),
    *('echo "${{x:-`{}`}}"', "echo a # note\n{}", "echo a\n\\{}", "f() {{ {}; }}; echo a", "echo a\r\n{}"),
]


def basis(command, **policy):
    ruling = rule_on(Action("execute", "shell", command), Policy(**policy))
    return ruling and ruling.basis


@pytest.mark.parametrize(
    "command",
    [
        *("git status", "  git   status ", "git log", "git log -3 | cat -n", "cd web && npm test -- --watch=false"),
        *("npm test >out.log 2>&1", "npm test 2>/dev/null", "echo 'a; rm -rf b'", '/bin/bash -lc "git status"'),
        *("echo $(git status)", "cat >notes.md <<'END'\nUse `rm x`.\nEND", "git log \\\n  --oneline"),
    ],
)
def test_allow_covers_a_command_whose_every_part_it_matches(command):
    assert basis(command, allow=ALLOW, deny=["rm *"]) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *("git status --porcelain", "git logs", "GIT_PAGER=x git log", "PATH=.; git status", "./git status", "# note"),
        *("export A=1; git status", "echo a >~/.bashrc", "echo a >../b", "echo a >$HOME/b", "git status >log push"),
        *("echo 'open", "./bash -c 'git status'", "sudo git status"),
    ],
)
def test_anything_more_is_left_to_a_human(command):
    assert basis(command, allow=ALLOW) is None


@pytest.mark.parametrize("frame", FRAMES)
def test_both_lists_reach_each_command_wherever_it_stands(frame):
    command = frame.format("rm -rf build")
    assert basis(command, allow=ALLOW) is None
    assert basis(command, allow=["*"], deny=["rm -rf *"], grants=["rm -rf build"], is_auto=True) == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("git  push", "/usr/bin/git push origin", "A=1 git push", "sudo -u me git push", "env A=1 git push"),
        *("'git' \"push\"", "g\\it push", "timeout 5 git push", "eval 'git push'", "sudo sh -c 'git push'"),
        *("git >log push", "git \\\npush", "find . -exec git push \\;", "git push; echo 'open"),
        *("bash -euo pipefail -c 'git push'", "bash --login -c 'cd a; git push'", "bash <<E\ngit push\nE"),
        *("sh <<< 'git push'", "stdbuf -oL git push"),
    ],
)
def test_deny_sees_through_the_usual_spellings(command):
    assert basis(command, deny=[" git push *"], is_auto=True) == "deny"


@pytest.mark.parametrize(
    "command", ["git commit -m 'do not git push; git push is denied'", "echo git push", "git pushy"]
)
def test_deny_leaves_alone_what_only_looks_like_it(command):
    assert basis(command, deny=["git push *"], is_auto=True) == "auto"


def test_a_grant_is_for_exact_commands_and_adds_to_allow():
    grants = grantable_parts(Action("execute", "shell", "make 'a b' && ls *"))
    assert basis("git status; make 'a b'", grants=grants, allow=ALLOW) == "grant"
    assert [basis(command, grants=grants) for command in ("make a b", "ls -R /", "make")] == [None] * 3


@pytest.mark.parametrize(
    ("granted", "other"),
    [
        ("python3 - <<'E'\nprint(1)\nE", "python3 - <<'E'\nprint(2)\nE"),
        ("psql prod <<< 'select 1'", "psql prod <<< 'drop table x'"),
        ("echo 'select 1' | psql", "cat drop.sql | psql"),
        ("rm -f '*'", "rm -f *"),
        ("ls", "ls > main.py"),
        ("ls; pwd", "{ ls; pwd; } > main.py"),
        ("ls", "bash -c ls > main.py"),
    ],
)
def test_a_grant_covers_quotes_redirections_and_pipes_as_they_were(granted, other):
    grants = grantable_parts(Action("execute", "shell", granted))
    assert [basis(command, grants=grants, allow=ALLOW) for command in (granted, other)] == ["grant", None]


def test_hints_can_deny_a_request_but_never_allow_one():
    request = Action("other", "", "Run it", hints=["git push"])
    assert rule_on(request, Policy(deny=["git push *"], is_auto=True)).basis == "deny"
    assert (rule_on(request, Policy(allow=["*"])), grantable_parts(request)) == (None, [])


def test_an_edit_outside_the_workspace_is_never_remembered_or_matched_as_a_command():
    edit = Action("edit", "Edit", "git status")
    assert (grantable_parts(edit), rule_on(edit, Policy(allow=["*"]))) == ([], None)


@given(
    st.lists(st.sampled_from([*"'\"`$(){}[]<>|&;\\#= \n\t", "<<", "a", "é", "bash -c ", "sudo ", "eval "])).map("".join)
)
def test_any_text_gets_a_ruling_and_none_is_allowed_by_empty_lists(command):
    assert basis(command, deny=["never *"]) is None
