"""Saving skills, and what an agent that has one is told and can read."""

import pytest

from orchestra.actions.skills.versions import delete_skill
from orchestra.core.errors import Clash, Conflict, Forbidden, Invalid, NotFound
from orchestra.core.skills import limits
from orchestra.orchestrator.link.orders import read_orders
from orchestra.protocol.skills import SkillFileQuery
from orchestra.queries.review.inspection import inspect
from orchestra.queries.skills.generations import file_for_host
from orchestra.queries.skills.versions import file_of, skill_view
from orchestra.store.tables import AuditEntry, Channel, Generation, SkillContent
from support.action_harness import ADA, BOB, HOST, update_agent
from support.samples.skills import BODY, add_skill, change_skill, stored

FILES = {"ref/notes.md": {"text": "Notes"}, "logo.png": {"base64": "/wD+"}}


def order_for(harness, agent):
    orders = harness.actions.database.read_now(read_orders, harness.actions.vault, HOST, {}, None)
    [order] = [each.start_generation for each in orders if each.generation == harness.turn(agent).generation_id]
    return order


def uses(harness, turn, by=ADA):
    found = harness.read(inspect, harness.actions.drafts, turn.id, by=by).skills
    return [(each.name, each.version, len(each.calls), each.is_kept) for each in found]


def test_only_an_agent_with_a_skill_is_told_of_it_and_may_read_it(harness):
    add_skill(harness, files=FILES)
    harness.agent("a", skills=[" Release"])
    harness.open("a", "b", made=["a"]).say("@a @b go")
    has, lacks = order_for(harness, "a"), order_for(harness, "b")
    assert "- release (version 1): How we cut a release" in has.preamble and "walrus" not in has.model_dump_json()
    assert "read_skill" in [tool.name for tool in has.tools] and "skill" not in f"{lacks.preamble}{lacks.tools}"
    read = harness.call("a", "read_skill", name="Release").text
    assert BODY in read and "logo.png, ref/notes.md" in read
    assert harness.call("a", "read_skill", name="release", path="/skills/release/ref/notes.md").text.endswith("Notes")
    assert "3 bytes is binary" in harness.call("a", "read_skill", name="release", path="logo.png").text
    assert "did you mean 'ref/notes.md'" in harness.call("a", "read_skill", name="release", path="notes.md").text
    assert harness.call("b", "read_skill", name="release").text == "Error: you have no skill 'release'"

    def fetch(host, agent):
        query = SkillFileQuery(generation=harness.turn(agent).generation_id, name="release", path="logo.png")
        return harness.actions.database.read_now(file_for_host, host, query)

    assert fetch(HOST, "a") == b"\xff\x00\xfe"
    for host, agent in ((HOST, "b"), ("local/other", "a")):
        with pytest.raises(NotFound):
            fetch(host, agent)
    harness.do(update_agent, ADA, "a", {"skills": []})
    assert harness.call("a", "read_skill", name="release").is_error


def test_a_turn_keeps_its_version_and_the_next_gets_the_new_one_in_the_same_session(harness):
    add_skill(harness)
    add_skill(harness, "style")
    harness.open("a", skills=["release", "style"]).say("go")
    first = harness.turn("a")
    change_skill(harness, body="Tell the seal.")
    assert "walrus" in harness.call("a", "read_skill", name="release").text
    harness.finish()
    harness.say("again")
    second = harness.turn("a")
    assert "seal" in harness.call("a", "read_skill", name="release").text
    assert uses(harness, first) == [("release", 1, 1, True), ("style", 1, 0, True)]
    assert uses(harness, second)[0] == ("release", 2, 1, True)
    old, new = harness.rows(Generation)
    assert "release (version 2)" in new.preamble and old.session_key == new.session_key


def test_a_thread_reads_its_channels_skills_and_a_task_copies_them(harness):
    add_skill(harness)
    harness.agent("a", permissions=["tasks.create"])
    thread = harness.open("a", made=["a"]).thread("@a go")
    thread.finish()
    harness.change(skills=["release"])
    thread.say("@a again")
    assert "walrus" in thread.call("a", "read_skill", name="release").text
    thread.call("a", "task_create", name="task", prompt="Do it.")
    harness.change(skills=[])
    assert {each.name: each.skills for each in harness.rows(Channel)} == {
        "room": [],
        thread.channel: [],
        "task": ["release"],
    }


def test_what_the_crew_read_is_backstage(harness):
    add_skill(harness)
    harness.open("sam", "a", mode="secretary", secretary="sam", skills=["release"]).say("go")
    harness.call("sam", "dispatch", agents=["a"], instruction="Release it.")
    harness.call("a", "read_skill", name="release")
    assert [uses(harness, harness.turn("a"), by)[0][2] for by in (ADA, BOB)] == [1, 0]


def test_two_admins_edits_are_merged_or_refused_and_never_lost(harness):
    read = skill_view(add_skill(harness, files=FILES)).model_dump(mode="json")
    change_skill(harness, **read | {"body": "Theirs", "files": read["files"] | {"ref/notes.md": {"text": "Theirs"}}})
    both = change_skill(harness, **read | {"description": "Mine", "files": read["files"] | {"new": {"text": "Mine"}}})
    assert (both.number, both.description, both.body) == (3, "Mine", "Theirs")
    contents = [harness.actions.database.read_now(file_of, both, path) for path in ("ref/notes.md", "new")]
    assert contents == [b"Theirs", b"Mine"]
    for stale in ({"version": 1, "body": "Mine"}, {"seen": {"body": BODY}, "body": "Mine"}):
        with pytest.raises(Clash, match=r"^body: someone else"):
            change_skill(harness, **stale)
    with pytest.raises(Clash, match=r"^files\.ref/notes\.md: someone else") as clash:
        change_skill(harness, version=1, files={})
    assert clash.value.current == {"files": both.files}
    assert change_skill(harness, body="Theirs").number == 3 and stored(harness, number=1).body == BODY
    changed = [entry.detail for entry in harness.rows(AuditEntry, what="skill.changed")]
    assert changed == [
        {"version": 2, "changed": ["body", "files"]},
        {"version": 3, "changed": ["description", "files"]},
    ]


def test_a_pasted_skill_md_fills_the_fields(harness):
    pasted = "\ufeff---\r\nname: PDF Forms\r\ndescription: Use when: filling\r\nlicense: MIT\r\n---\r\nFill it.\r\n"
    skill = add_skill(harness, "", description="", body=pasted)
    assert skill[:5] == ("pdf-forms", 1, "Use when: filling", "Fill it.", "license: MIT")
    skill = change_skill(harness, "pdf-forms", body=pasted.replace("filling", "signing").replace("PDF", "Other"))
    assert skill[:4] == ("pdf-forms", 2, "Use when: signing", "Fill it.")


def test_bad_input_is_refused_with_its_cause_and_stores_nothing(harness):
    for fields, cause in (
        ({"name": "My Skill"}, "is not a skill name"),
        ({"description": "x" * 1025}, "at most 1,024 characters"),
        ({"body": "---\nname: x\n---\n"}, "body: has no description"),
        ({"path": "/etc"}, "path: unknown field"),
        ({"files": {"../x": {"text": ""}}}, "is not a path inside the skill"),
        ({"files": {"a": {"text": ""}, "a/b": {"text": "b"}}}, "a cannot be both a file and a folder"),
        ({"files": {"a": {"base64": "é"}}}, "base64 is not valid"),
        ({"files": {"a": {"digest": "0" * 64}}}, "has never had a file with the digest of a"),
        ({"files": {"a": {"text": "x" * (limits.FILE_BYTES + 1)}}}, "a is larger than 4 MiB"),
    ):
        with pytest.raises(Invalid, match=cause):
            add_skill(harness, **fields)
    assert harness.rows(SkillContent) == []
    add_skill(harness)
    with pytest.raises(Invalid, match=r"skills: there is no skill 'relase' \(did you mean 'release'"):
        harness.agent("a", skills=["relase"])
    with pytest.raises(Conflict, match="already a skill"):
        add_skill(harness)
    with pytest.raises(Forbidden):
        change_skill(harness, by=BOB, body="Mine")


def test_deleting_needs_it_unused_takes_every_version_and_frees_no_number(harness):
    add_skill(harness, files=FILES)
    harness.open("a", skills=["release"]).say("go")
    harness.call("a", "read_skill", name="release")
    with pytest.raises(Conflict, match="used by #room"):
        harness.do(delete_skill, ADA, "release")
    harness.change(skills=[])
    harness.do(delete_skill, ADA, "release")
    assert harness.rows(SkillContent) == [] and order_for(harness, "a").skills == []
    assert add_skill(harness).number == 2
    assert uses(harness, harness.turn("a")) == [("release", 1, 1, False)]
