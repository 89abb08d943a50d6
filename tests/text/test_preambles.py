"""The files in `preambles/` are each role's whole preamble. To rewrite them, run with UPDATE_SNAPSHOTS=1."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from orchestra.core.errors import Invalid
from orchestra.schemas.tools import tools_for
from orchestra.text.preambles import Facts, Person, Preambles

SNAPSHOTS = Path(__file__).parent / "preambles"
ROSTER = (
    Person("sam", "Coordinator", ("no workspace",)),
    Person("writer", "Writer. Drafts text", ("files", "shell")),
    Person("critic", "", ("no workspace", "tickets MCP")),
)


def facts(role):
    me = replace(ROSTER[role == "crew"], abilities=())
    return Facts(
        role=role,
        me=me,
        channel="launch",
        roster=tuple(me if each.handle == me.handle else each for each in ROSTER),
        secretary=None if role == "peer" else "sam",
        humans=(Person("ada", "Ada"), Person("bob")),
        owner="ada",
        tools=tuple(tool.name for tool in tools_for(role, ["shell"] if role == "crew" else [])),
        goal="Ship version 2.",
        context="The audience is developers.",
        persona="Be brief.",
    )


@pytest.fixture
def preambles(tmp_path):
    return Preambles(tmp_path)


@pytest.mark.parametrize("role", ["peer", "secretary", "crew"])
def test_each_role_reads_as_its_snapshot(preambles, role):
    snapshot, rendered = SNAPSHOTS / f"{role}.txt", preambles.render(facts(role)) + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(rendered, "utf-8")
    assert rendered == snapshot.read_text("utf-8")


def test_a_reader_hears_only_what_is_true_for_it(preambles):
    crew, peer = preambles.render(facts("crew")), preambles.render(facts("peer"))
    assert not [word for word in ("PASS", "wake", "dispatch") if word in crew]
    assert not [word for word in ("Secretary", "backstage", "dispatch") if word in peer]
    alone = preambles.render(replace(facts("peer"), roster=ROSTER[:1], humans=(Person("ada"),), goal=""))
    assert "The only human here is @ada." in alone
    assert not [word for word in ("To get help", "goal") if word in alone]


def test_an_agent_hears_of_its_workspace_and_of_closing_as_they_are(preambles):
    def said(**changes):
        return preambles.render(replace(facts("crew"), **changes))

    assert "run in a sandbox" in said() and "approval, so" in said()
    assert "no sandbox. Touch nothing" in said(sandbox="off") and "run in a sandbox" not in said(sandbox="off")
    assert "unavailable" in said(sandbox="missing") and "working directory" not in said(sandbox="missing")
    assert "approval, so" not in said(needs_approval=False)
    assert "ends everyone's work" in said(tools=("task_close",)) and "task_close" not in said()


def test_a_coding_agents_session_outlasts_a_change_of_company_and_no_other(preambles):
    before = facts("peer")
    company = replace(
        before, roster=ROSTER[:1], humans=(Person("bob"),), owner="bob", tools=(*before.tools, "task_list")
    )
    assert preambles.session_key(company) == preambles.session_key(before)
    assert preambles.session_key(replace(before, persona="Be wordy.")) != preambles.session_key(before)


def test_users_text_is_a_value(preambles):
    text = "{{ 7 * 7 }} {% include 'roster.j2' %} <b>&"
    assert preambles.render(replace(facts("peer"), persona=text, goal=text, context=text)).count(text) == 3


def test_an_override_replaces_one_section_however_it_was_saved(preambles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("overrides")
    (folder / "tools.j2").write_bytes("\ufeff# Tools\r\nNone for @{{ me.handle }}.\r\n".encode())
    plain, changed = (each.render(facts("peer")).split("\n\n") for each in (preambles, Preambles(folder)))
    assert [new for old, new in zip(plain, changed, strict=True) if old != new] == ["# Tools\nNone for @sam."]


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("Tools.j2", b"", "did you mean 'tools.j2'"),
        ("tools.txt", b"", "not the name of a preamble section"),
        ("tools.j2", b"fine\n{% if %}", "tools.j2 is broken at line 2"),
        ("rules-crew.j2", b"{{ nothing }}", "rules-crew.j2 is broken: 'nothing' is undefined"),
        ("tools.j2", "é".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_broken_override_is_named(preambles, tmp_path, name, saved, cause):
    (tmp_path / name).write_bytes(saved)
    with pytest.raises(Invalid, match=cause):
        preambles.check()
