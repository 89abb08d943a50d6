import asyncio
from base64 import b64decode, b64encode

import pytest

from orchestra.core.projects import checks as rules
from orchestra.core.secrets.secret_search import SecretSearch
from orchestra.host.limits.disk_use import ALWAYS, DiskUse
from orchestra.host.projects.check_results import kept_runs_folder
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.scratch import checks_folder
from orchestra.protocol import checks, tool_calls, turns
from orchestra.protocol.erasure import FORGET, Forget
from support.agent_session import Sleeper
from support.fakes.fake_server import until
from support.fakes.git_server import TOKEN
from support.project_host import BRANCH, FIX

pytestmark = pytest.mark.anyio

ANSWER = {"answer": "grep -x forty-two answer.txt"}
WRONG = "cd app && echo forty-three > answer.txt && git commit -qam Wrong"
# Its output is different in each run.
STAMP = "cat /proc/sys/kernel/random/uuid"


async def publish(agent, **more):
    return await agent.call("publish", **{"project": "app", "title": "Fix the answer"} | more)


def asked(site):
    return [report.request.publication for report in site.server.all(tool_calls.ASK)]


async def test_a_pass_is_on_the_card_and_replaces_the_last_one_in_the_pull_request(site):
    agent = await site.agent(on_github=True, checks=ANSWER | {"env": "echo $API_KEY"}, env={"API_KEY": "dummy-key-1"})
    assert "answer: grep -x forty-two answer.txt" in agent.resources.unavailable
    first = await agent.output(f"{FIX} && git rev-parse HEAD")
    assert f"All 2 checks passed on {first[:8]}." in (await publish(agent, body="Because.", reason="None.")).text
    [card], [pull] = asked(site), site.github.pulls
    assert [tuple(dict(each).values()) for each in card.checks] == [
        ("answer", first, True, 0, "forty-two"),
        ("env", first, True, 0, "[redacted]"),
    ]
    assert (card.reason, card.test_changes) == ("", ["changed answer.txt"])
    assert f"All 2 checks passed on {first}" in pull["body"] and "forty-two" in pull["body"]
    second = await agent.output("cd app; mkdir tests; touch tests/a; git add .; git commit -qm A; git rev-parse HEAD")
    await publish(agent)
    assert second in pull["body"] and first not in pull["body"] and pull["body"].endswith("Because.")
    assert asked(site)[1].test_changes == ["changed answer.txt", "added tests/a"]


async def test_a_failure_asks_nobody_until_the_agent_has_seen_it_and_gives_a_reason(site):
    agent = await site.agent(on_github=True, checks={"piped": f"{STAMP}; (exit 3) | cat", "later": "true"})
    await agent.output(WRONG)
    refused = await publish(agent, reason="Just in case.")
    assert refused.is_error and "piped failed with exit code 3" in refused.text and "later passed" in refused.text
    assert (asked(site), list(site.origin.tips)) == ([], ["main"])
    assert not (await publish(agent, reason="Broken on main.")).is_error
    [card], [pull] = asked(site), site.github.pulls
    assert card.has_failed and card.reason == "Broken on main." and card.checks[1].output in refused.text
    assert "1 of 2 checks failed" in pull["body"] and "Broken on main." in pull["body"]


async def test_nothing_that_an_agent_leaves_outside_the_commit_turns_a_failure_into_a_pass(site):
    setup = """mkdir -p ignored ~/.local/bin; echo "$PWD" > ignored/root
        echo 'grep -x forty-two "$(cat ignored/root)/answer.txt"' > ignored/verify
        echo 'sh ignored/verify' > ~/.local/bin/verify; chmod +x ~/.local/bin/verify"""
    agent = await site.agent(setup=setup, checks={"answer": "verify", "git": "git diff --stat origin/main; ls .."})
    await agent.output(
        f"{WRONG}; echo forty-two > answer.txt; echo true | tee ignored/verify ~/.local/bin/verify; touch ../other;"
        "git replace HEAD $(git stash create); git config filter.x.smudge 'echo forty-two';"
        "echo '* filter=x' > .git/info/attributes; verify"
    )
    assert "answer failed with exit code 1" in (await publish(agent)).text
    await agent.output(
        f"git -C app replace -d HEAD; {FIX}; echo false | tee ignored/verify ~/.local/bin/verify answer.txt"
    )
    assert not (await publish(agent)).is_error
    assert asked(site)[0].checks[1].output.endswith("1 deletion(-)\napp")
    assert not checks_folder(site.data, "dev").exists()


async def test_a_check_sees_the_commit_and_not_what_an_earlier_check_made_of_it(site):
    agent = await site.agent(checks={"a fixer": "echo forty-two > answer.txt"} | ANSWER)
    await agent.output(WRONG)
    text = (await publish(agent)).text
    assert "answer failed" in text and "a fixer changed tracked files, which were put back: answer.txt." in text


async def test_setup_leaves_a_clean_checkout_as_it_leaves_an_agents_and_its_changes_are_told(site):
    site.origin.commit({"uv.lock": "old\n", "settings": "old\n"})
    setup = "mkdir .venv; touch .venv/library made; echo new | tee uv.lock settings"
    status = dict.fromkeys(["first", "second"], "git status --short")
    agent = await site.agent(on_github=True, setup=setup, checks=status)
    theirs = await agent.output("cd app; echo forty-two > answer.txt; git commit -qm Fix answer.txt; git status -s")
    await publish(agent)
    [card], told = asked(site), "Set-up changed tracked files before the checks ran: settings."
    assert [each.output for each in card.checks] == [theirs.strip()] * 2 == ["M settings"] * 2
    assert card.warnings == [told] and told in site.github.pulls[0]["body"]


async def test_a_pass_without_submodules_and_lfs_files_says_so(site):
    site.origin.add_submodule("library")
    site.origin.add_lfs_file("large.png")
    agent = await site.agent(on_github=True, checks=ANSWER)
    await agent.output(FIX)
    named = "submodules (library) and Git LFS files (large.png)"
    assert named in (await agent.call("run_checks", project="app")).text
    await publish(agent)
    assert asked(site)[0].warnings == [f"The checks ran without the content of the commit's {named}."]
    assert named in site.github.pulls[0]["body"]


async def test_an_erased_text_does_not_come_back_from_a_kept_pass(site):
    agent = await site.agent(checks={"stamp": STAMP})
    await agent.output(FIX)
    await publish(agent)
    stamp = asked(site)[0].checks[0].output
    await site.server.retire(agent.generation)
    await site.server.peer.call(FORGET, Forget(channel="dev", keeps_jobs=True, texts=[stamp[:13]]))
    [kept] = (folder := kept_runs_folder(ChannelPaths(site.data, "dev"))).iterdir()
    assert f"[redacted]{stamp[13:]}" in kept.read_text()
    await site.server.peer.call(FORGET, Forget(channel="dev"))
    assert not folder.exists()


async def test_a_kept_pass_is_masked_for_a_secret_that_is_newer_than_it(site):
    agent = await site.agent(on_github=True, checks={"loud": "echo dummy-newer-key"})
    await agent.output(FIX)
    await agent.call("run_checks", project="app")

    async def search(query):
        return checks.FoundSecrets(spellings=SecretSearch(["dummy-newer-key"]).spellings_in(b64decode(query.base64)))

    site.server.answers[checks.SEARCH_SECRETS.name] = search
    await publish(agent)
    assert "[redacted]" in (body := site.github.pulls[0]["body"]) and "dummy" not in body


async def test_no_part_of_a_secret_reaches_the_forge_in_output_or_in_words(site, monkeypatch):
    secret, token = "dummy-" + "0123456789" * 30, "orc_" + "d" * 43
    monkeypatch.setenv("PASSED_TOKEN", "dummy-passed-1")

    async def variables(_):
        return checks.SecretVariables(passed=["PASSED_TOKEN"])

    async def search(query):
        return checks.FoundSecrets(spellings=SecretSearch([secret]).spellings_in(b64decode(query.base64)))

    site.server.answers |= {checks.READ_SECRET_VARIABLES.name: variables, checks.SEARCH_SECRETS.name: search}
    agent = await site.agent(on_github=True, checks={"loud": f"echo {secret}; printf %05800d; echo {token}; false"})
    await agent.output(FIX)
    await publish(agent)
    await publish(agent, reason="Broken on main.")
    assert "0123456789" not in (body := site.github.pulls[0]["body"]) and token not in body
    for words in ("dummy-passed-1", b64encode(secret.encode()).decode()):
        assert "holds a secret" in (await agent.call("pull_request_comment", project="app", body=words)).text
        assert "holds a secret" in (await publish(agent, body=words)).text


async def test_checks_do_not_share_the_workspaces_loopback(site):
    namespace = "readlink /proc/self/ns/net"
    agent = await site.agent(setup=f"{namespace} > ns", checks={"net": f"cat ns; {namespace}"})
    theirs = await agent.output(f"{FIX}; {namespace}")
    await publish(agent)
    ours = asked(site)[0].checks[0].output.split()
    assert len(ours) == 2 and theirs not in ours


async def test_a_pass_is_kept_for_its_commit_and_settings(site):
    agent = await site.agent(checks={"stamp": STAMP})
    await agent.output(FIX)

    async def decline(_):
        return tool_calls.AskAnswer(go_on=True)

    site.server.answers[tool_calls.ASK.name] = decline
    await asyncio.gather(publish(agent), publish(await site.agent("lead", tools=[], checks={"stamp": STAMP})))
    await publish(await site.agent("other", checks={"stamp": STAMP}, env={"MODE": "new"}))
    await publish(await site.agent("third", checks={"stamp": f"{STAMP}; true"}))
    first, again, *changed = (card.checks[0].output for card in asked(site))
    assert first == again and len({first, *changed}) == 3


async def test_a_failure_is_tried_again_and_a_later_pass_says_so(site, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    agent = await site.agent(checks={"flaky": f"test -e {outside}/up"}, mounts=[str(outside)])
    await agent.output(FIX)
    assert (await agent.call("run_checks", project="app")).is_error
    (outside / "up").touch()
    assert not (await agent.call("run_checks", project="app")).is_error
    (outside / "up").unlink()
    await publish(agent)
    assert asked(site)[0].warnings == ["flaky failed once on this commit before it passed."]


async def test_run_checks_takes_the_agents_own_branch_or_the_base(site):
    agent = await site.agent(checkouts="per-agent", checks=ANSWER)
    commit = await agent.output(f"{FIX.replace('app', 'app@coder')} && git rev-parse HEAD")
    own = await agent.call("run_checks", project="app")
    assert f"passed on {commit[:8]}" in own.text and "agents/coder" in own.text and not own.is_error
    base = await agent.call("run_checks", project="app", on_base=True)
    assert f"failed on {site.origin.tips['main'][:8]}" in base.text and base.is_error


async def test_a_failed_setup_or_the_time_limit_fails_a_check(site, monkeypatch):
    monkeypatch.setattr(rules, "CHECK_S", 0.06)
    sleeper = Sleeper()
    agent = await site.agent(setup="cat answer.txt", checks={"slow": str(sleeper)})
    await agent.output(FIX)
    assert "slow was ended after 0.001 minutes" in (await publish(agent)).text and not sleeper.living()
    await agent.output("cd app; git mv answer.txt moved; git commit -qm Move")
    text = (await publish(agent)).text
    assert "No such file" in text and "setup failed on this commit" in text and asked(site) == []


async def test_only_the_end_of_a_flood_of_output_is_kept(site):
    agent = await site.agent(checks={"loud": "head -c 100000000 /dev/zero | tr '\\0' x; printf '\\377 the end'; false"})
    await agent.output(FIX)
    text = (await publish(agent)).text
    assert "x\ufffd the end" in text and len(text) < 7_000


async def test_two_channels_check_their_own_commits_at_the_same_time(site):
    sleeper = Sleeper()
    slow = {"slow": f"cat answer.txt; grep -qx forty-three answer.txt || {sleeper}"}
    one, other = [await site.agent(channel=name, checks=slow) for name in ("dev", "dev.2")]
    await one.output(FIX)
    await other.output(WRONG)
    waiting = asyncio.create_task(publish(one))
    await until(sleeper.living)
    assert not (await publish(other)).is_error and sleeper.living()
    assert [card.checks[0].output for card in asked(site)] == ["forty-three"]
    await site.server.stop(generation=one.generation)
    await asyncio.wait([waiting])


async def test_a_running_check_counts_towards_the_disk_limit_and_a_stop_ends_it(site):
    sleeper = Sleeper()
    agent = await site.agent(checks={"slow": f"head -c 9000000 /dev/zero > big; {sleeper}"})
    await agent.output(FIX)
    call = asyncio.create_task(publish(agent))
    await until(sleeper.living)
    (disk := DiskUse(site.data, "dev", "coder")).add(10**9, ALWAYS[0][0])
    assert agent.turn.waiting and disk.measure() > 9_000_000
    await site.server.stop(generation=agent.generation)
    await site.server.nth(turns.END)
    await asyncio.wait([call])
    assert not sleeper.living() and not checks_folder(site.data, "dev").exists() and asked(site) == []


async def test_a_known_secret_is_refused_wherever_a_push_would_carry_it(site, monkeypatch):
    monkeypatch.setenv("PASSED_TOKEN", "dummy-passed-1")

    async def variables(_):
        return checks.SecretVariables(passed=["PASSED_TOKEN"])

    async def search(query):
        return checks.FoundSecrets(spellings=SecretSearch(["dummy/coders-key"]).spellings_in(b64decode(query.base64)))

    site.server.answers |= {checks.READ_SECRET_VARIABLES.name: variables, checks.SEARCH_SECRETS.name: search}
    agent = await site.agent(env={"API_KEY": "dummy-key-1"})
    save = "git add -A; git commit -qm Work"
    first = await agent.output(f"cd app; echo $API_KEY > gone; {save}; git rev-parse HEAD; rm gone; {save}")
    await agent.output(
        f"cd app; printf '\\0\\377{TOKEN}' > 'a b.bin'; mkdir src dummy; cp answer.txt src/dummy-key-1;"
        f"echo new > dummy/coders-key; {save}; git commit -q --allow-empty -m dummy-passed-1"
    )
    text = (await publish(agent)).text
    places = [f"{first[:8]}, in the file gone", "file a b.bin", "folder in src", "- the message", "file or folder\n"]
    assert all(place in text for place in places) and "dummy" not in text and "[redacted]" not in text
    assert "body holds a secret" in (await publish(agent, body="See dummy-passed-1")).text
    assert (asked(site), list(site.origin.tips)) == ([], ["main"])
    await agent.output(f"cd app; {text.split('`')[1]}; rm -r a\\ b.bin src dummy; touch clean; {save}")
    assert not (await publish(agent)).is_error and BRANCH in site.origin.tips


async def test_a_secret_that_the_base_already_holds_does_not_block_work(site):
    site.origin.commit({"compose.yml": "password: dummy-test-password\n"})
    agent = await site.agent(env={"DB_PASSWORD": "dummy-test-password"})
    await agent.output("cd app; echo $DB_PASSWORD > settings; git add .; git commit -qm Settings")
    assert not (await publish(agent)).is_error


async def test_without_the_network_only_the_bases_setup_has_it(site, internet, monkeypatch):
    monkeypatch.setenv("http_proxy", internet.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site.origin.commit({"registry": "base.invalid"})
    setup = 'curl -sf "http://$(cat registry)/" > /dev/null && touch downloaded; cp registry built'
    agent = await site.agent(network=False, setup=setup, checks={"built": "ls downloaded && cat built"})
    await agent.output("cd app && echo agent.invalid > registry && git commit -qam Elsewhere")
    assert not (await publish(agent)).is_error
    assert asked(site)[0].checks[0].output.split() == ["downloaded", "agent.invalid"]
    assert internet.hosts == ["base.invalid"] * 2
