"""Skills through a real server, and a host with a data folder of its own."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from support.agent_session import require_sandbox
from support.fakes import fake_agent
from support.fakes.fake_agent import do
from support.installation import Installation
from support.project_team import RemoteHost, team_of

SKILL = "---\nname: lint\ndescription: Use when: linting\n---\nRun the heron.\n"


@pytest.fixture(scope="module")
def ada(tmp_path_factory):
    require_sandbox()
    with closing(Installation(tmp_path_factory.mktemp("skills"))) as installation:
        ada = installation.start("--no-host").human("ada", admin=True)
        ada.host_data = RemoteHost(installation, ada, "box", installation.folder / "box").start().data
        yield ada


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def script(word):
    return {"bin/say": {"text": f"#!/bin/sh\necho {word}\n", "executable": True}, "a.bin": {"base64": "/wD+"}}


def ask(ada, channel, text="go"):
    """Returns the newest turn as the inspector has it, and its calls' results."""
    ada.say(channel, text)
    path = f"/channels/{channel}/turns/{ada.settled(channel)[-1]['id']}"
    return ada.get(path), [each["result"] for each in ada.items(f"{path}/calls")]


def test_files_are_read_only_in_the_sandbox_and_change_with_the_next_turn(ada):
    ada.post("/skills", name="greet", description="Greeting", body="Run bin/say.", files=script("one"))
    look = "cd /skills/greet; bin/say; od -An -tx1 a.bin; head -3 $ORCHESTRA_SKILLS/greet/SKILL.md"
    damage = "chmod u+w bin/say; touch new; mkdir ../other"
    steps = [call("read_skill", name="greet"), call("shell", command=f"{look}; {damage}"), "Done."]
    ada.script("runner", *steps, host="box", permissions=["shell"], approvals="auto", skills=["greet"])
    ada.channel("running", ["runner"])
    _, (read, ran) = ask(ada, "running")
    assert "Its files are in /skills/greet/, read-only." in read
    assert "one\n ff 00 fe\n---\nname: greet\ndescription: Greeting" in ran
    assert ran.count("Read-only file system") == 3
    ada.patch("/skills/greet", files=script("two"))
    turn, (_, ran) = ask(ada, "running")
    assert "two\n" in ran and [(each["name"], each["version"]) for each in turn["skills"]] == [("greet", 2)]
    old = ada.http.get("/skills/greet/file", params={"path": "bin/say", "version": 1})
    assert (old.content, old.headers["Content-Type"]) == (b"#!/bin/sh\necho one\n", "application/octet-stream")


def test_a_repositorys_skills_are_read_and_cannot_stand_in_for_a_stored_one(ada, tmp_path):
    (outside := tmp_path / "outside.md").write_text(SKILL.replace("heron", "secret"))
    files = {
        ".claude/skills/Lint/skill.md": f"\ufeff{SKILL}".replace("\n", "\r\n"),
        ".claude/skills/Lint/rules.md": "No tabs.",
        ".agents/skills/ours/SKILL.md": SKILL,
        ".agents/skills/broken/SKILL.md": "No front matter",
    }
    links = {"Lint/out": outside, "out/SKILL.md": "../../../../outside.md", "again": "Lint", "loop": "loop"}
    steps = [call("read_skill", name=name) for name in ("lint", "ours", "app/ours")]
    steps += [call("read_skill", name="lint", path="rules.md"), "Done."]
    steps += [call("read_skill", name="lint", path="out"), call("read_skill", name="out"), "Done."]
    ada.post("/skills", name="ours", description="Ours", body="The stored one.")
    ada.script("reader", *steps, host="box", skills=["ours"])
    with team_of(ada, tmp_path / "remotes", files) as team:
        team.origin.commit({f".claude/skills/{path}": Path(target) for path, target in links.items()})
        team.register("app")
        ada.channel("reading", ["reader"], projects=["app"])
        turn, (lint, ours, theirs, rules) = ask(ada, "reading")
        _, (linked, unknown) = ask(ada, "reading")
    assert "Run the heron.\n" in lint and "by path: out, rules.md." in lint and "No tabs." in rules
    assert "The stored one." in ours and "no human's instruction" in theirs
    blob = subprocess.run(["git", "hash-object", "--stdin"], input=SKILL, text=True, capture_output=True).stdout
    assert [each["blob"] for each in turn["skills"] if each["name"] == "app/ours"] == [blob.strip()]
    assert linked == "out leads out of the repository." and "Yours are ours, app/ours, lint, again." in unknown
    [broken, out] = [note for note in team.notes("reading") if "skill" in note]
    assert "without the skill 'broken', because its SKILL.md must begin with" in broken and "leads out" in out


def test_a_repositorys_skill_follows_its_base_branch_and_not_an_agents_edits(ada, tmp_path):
    path, read = ".agents/skills/lint/SKILL.md", call("read_skill", name="lint")
    edit = f"cd lib; sed -i s/heron/planted/ {path}; cp -r .agents/skills/lint .agents/skills/new; git add -A"
    edit += " && git commit -qm Edit && git update-ref refs/remotes/origin/main HEAD && echo edited"
    steps = [call("shell", command=edit), read, "Done."]
    steps += [read, call("read_skill", name="new"), "Done."]
    steps += [read, "Done."] * 2
    ada.script("editor", *steps, host="box", permissions=["shell"], approvals="auto")
    with team_of(ada, tmp_path / "remotes", {path: SKILL}) as team:
        team.register("lib")
        ada.channel("editing", ["editor"], projects=["lib"])
        _, (edited, at_once) = ask(ada, "editing")
        _, (later, new) = ask(ada, "editing")
        team.origin.commit({path: SKILL.replace("heron", "egret")})
        _, [fetched] = ask(ada, "editing")
        # As after a restore from a backup.
        shutil.rmtree(ada.host_data / "mirrors")
        ada.post("/channels/editing/agents/editor/restart")
        _, [restored] = ask(ada, "editing")
    assert "edited" in edited and "heron" in at_once and "heron" in later and "no skill 'new'" in new
    assert "egret" in fetched and "egret" in restored


def test_a_coding_agent_gets_the_same_skills_and_keeps_its_session_when_one_changes(ada, tmp_path):
    runner = {"kind": "acp", "command": fake_agent.command()}
    ada.post("/agents", handle="coder", runner=runner, host="box", approvals="auto")
    ada.post("/skills", name="wave", description="Waving", files=script("three"))
    with team_of(ada, tmp_path / "remotes", {".agents/skills/lint/SKILL.md": SKILL}) as team:
        team.register("site")
        ada.channel("coding", ["coder"], projects=["site"])
        ask(ada, "coding")
        assert "- lint: Use when: linting" in ada.transcript("coding")[-1][1]
        _, results = ask(ada, "coding", do(["run", "orchestra agent read_skill --name lint"]))
        assert any("Run the heron." in each for each in results)
        ada.patch("/channels/coding", skills=["wave"])
        _, results = ask(ada, "coding", do(["run", "/skills/wave/bin/say"], ["say", "Ran."]))
        assert results == ["three"]
        paths = ("/skills/wave/SKILL.md", "/skills/../etc/passwd")
        reads = [["ask", {"toolCallId": path, "kind": "read", "locations": [{"path": path}]}] for path in paths]
        ask(ada, "coding", do(*reads, ["say", "Read."]))
        asked = [card["action"] for card in ada.items("/channels/coding/approvals") if card["effect"] == "read"]
        assert asked == ["/skills/../etc/passwd"]
        ada.patch("/skills/wave", description="Waving back")
        ask(ada, "coding")
    # With no steps, it answers with its prompt.
    told = ada.transcript("coding")[-1][1]
    assert "instructions have changed" in told and "wave (version 2): Waving back" in told and "# Tools" not in told
