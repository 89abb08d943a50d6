"""Agents propose skills, and admins decide."""

import pytest

from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.erasure.redaction import erase_text
from orchestra.actions.skills.proposals import decide_proposal
from orchestra.core.errors import Conflict, Forbidden, NotFound
from orchestra.core.skills import limits
from orchestra.queries.inbox.items import inbox_of
from orchestra.queries.skills.proposals import pending_proposals, proposal_view
from orchestra.schemas.skills import ProposalDecision
from orchestra.store.tables import Skill, SkillProposal
from support.action_harness import ADA, BOB, CHANNEL
from support.erasure import carry_out
from support.samples.skills import BODY, add_skill, change_skill, stored


@pytest.fixture
def room(harness):
    add_skill(harness, files={"check.sh": {"text": "true\n", "executable": True}})
    harness.agent("a", permissions=["skills.propose"], skills=["release"])
    harness.open("a", "b", made=["a"]).say("@a @b go", by=BOB)
    return harness


def propose(room, name="release", **arguments):
    return room.call("a", "propose_skill", name=name, reason="It went wrong twice.", **arguments).text


def propose_a_seal(room):
    room.call("a", "read_skill", name="release")
    assert propose(room, text=BODY.replace("walrus", "seal")).startswith("This is proposal ")


def id_of(room, nth):
    return room.rows(SkillProposal)[nth - 1].id


def view(room, nth=1, by=ADA):
    return room.actions.database.read_now(proposal_view, by, id_of(room, nth))


def decide(room, decision="accept", nth=1, by=ADA, **fields):
    room.do(decide_proposal, by, id_of(room, nth), ProposalDecision(decision=decision, **fields))


def news(room, by=ADA):
    return [item.kind for item in room.actions.database.read_now(inbox_of, by).news]


def test_nothing_changes_until_an_admin_accepts_the_diff(room):
    propose_a_seal(room)
    assert (stored(room).body, news(room), news(room, BOB)) == (BODY, ["skill"], [])
    [diff] = view(room).changes
    assert "-Tell the walrus.\n+Tell the seal." in diff.hunks
    for attempt in (view, decide):
        with pytest.raises(Forbidden):
            attempt(room, by=BOB)
    decide(room, version=1)
    skill = stored(room)
    assert (skill.number, skill.author, skill.proposed_by, list(skill.files)) == (2, "ada", "a", ["check.sh"])
    assert "seal" in skill.body and news(room) == []
    with pytest.raises(Conflict, match="@ada has already accepted"):
        decide(room, "reject")
    room.finish()
    room.say("@a next")
    assert "accepted the proposal of @a for the skill release. It is now version 2." in room.prompt("a")


def test_a_rejected_proposal_changes_nothing(room):
    propose(room, "Triage", description="Sorting bugs", text="Read it.")
    decide(room, "reject")
    assert [each.name for each in room.rows(Skill)] == ["release"] and news(room) == []


def test_a_newer_edit_is_kept_and_the_admin_must_have_seen_it(room):
    propose_a_seal(room)
    change_skill(room, description="Newer", body=BODY.replace("Run the", "Run all"))
    with pytest.raises(Conflict, match="now at version 2"):
        decide(room, version=1)
    assert "Run" not in view(room).changes[0].hunks
    decide(room, version=2)
    assert (stored(room).description, stored(room).body) == ("Newer", "Run all tests.\n\nTag it.\n\nTell the seal.")


def test_a_proposal_that_would_undo_an_edit_cannot_be_accepted(room):
    propose_a_seal(room)
    propose(room, "triage", description="Sorting bugs", text="Read it.")
    change_skill(room, body=BODY.replace("walrus", "orca"))
    add_skill(room, "triage")
    for nth, cause in ((1, "the body has been edited in the same place"), (2, "has been added since")):
        assert cause in view(room, nth).obstacle and view(room, nth).changes
        with pytest.raises(Conflict, match=cause):
            decide(room, nth=nth)
    assert "orca" in stored(room).body


def test_calls_for_one_skill_add_up_to_a_new_proposal(room):
    propose(room, "triage", text="---\nname: triage\ndescription: Sorting: bugs\n---\nRun sort.sh.")
    assert "includes your proposal" in propose(room, "triage", path="./sort.sh", text="#!/bin/sh\nsort\n")
    assert "already proposal" in propose(room, "triage", path="sort.sh", text="#!/bin/sh\nsort\n")
    with pytest.raises(Conflict, match="has replaced this proposal"):
        decide(room)
    assert [(each.path, each.executable) for each in view(room, 2).changes] == [("SKILL.md", False), ("sort.sh", True)]
    assert news(room) == ["skill"]
    decide(room, nth=2)
    skill = stored(room, "triage")
    assert (skill.description, skill.body, skill.files["sort.sh"]["executable"]) == (
        "Sorting: bugs",
        "Run sort.sh.",
        True,
    )


def test_a_call_that_could_not_be_accepted_is_refused_and_leaves_nothing(room, monkeypatch):
    add_skill(room, "other")
    assert "no tool 'propose_skill'" in room.call("b", "propose_skill", name="x", reason="r", text="t").text
    for arguments, cause in (
        ({"text": "From memory"}, "read the skill with read_skill first"),
        ({"path": "check.sh", "text": "false"}, "read check.sh with read_skill first"),
        ({"name": "other", "text": "Mine"}, "that you do not have here"),
        ({"name": "new", "text": "Mine"}, "description: is required"),
        ({"name": "a/b", "description": "d"}, "is not a skill name"),
        ({"path": "../x", "text": "x"}, "is not a path inside the skill"),
        ({"path": "check.sh/x", "text": "x"}, "both a file and a folder"),
        ({}, "text: is required"),
    ):
        assert cause in propose(room, **arguments)
    assert (room.rows(SkillProposal), room.notes, news(room)) == ([], [], [])
    monkeypatch.setattr(limits, "PENDING_PROPOSALS", 1)
    propose(room, description="Better")
    assert "already wait for an admin" in propose(room.thread("@a more"), "new", description="d")


def test_erased_text_does_not_get_into_a_skill_and_a_deleted_channel_takes_its_proposals(room):
    propose(room, "triage", description="Sorting bugs", path="key.txt", text="The key is zebra-1234.")
    propose(room, "more", description="More")
    room.do(erase_text, ADA, CHANNEL, "zebra-1234")
    with pytest.raises(Conflict, match="being erased"):
        decide(room)
    carry_out(room)
    assert "zebra" not in view(room).model_dump_json()
    room.do(delete_channel, ADA, CHANNEL)
    assert room.actions.database.read_now(pending_proposals, ADA) == []
    with pytest.raises(NotFound):
        decide(room, nth=2)
    # The invariants are about events, which are about to go.
    room.check_invariants = lambda: None
    carry_out(room)
    assert room.rows(SkillProposal) == []
