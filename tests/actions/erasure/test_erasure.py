"""Plants a secret in every column that holds text, erases it, and looks for it and for any other change."""

import asyncio
import json

import pytest
import sqlalchemy as sa

from orchestra.actions import schedules
from orchestra.actions.channels import notes
from orchestra.actions.channels.message_edits import edit_message
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.erasure.redaction import erase_text
from orchestra.actions.webhooks import incoming, outgoing
from orchestra.core.errors import Forbidden, Invalid
from orchestra.orchestrator.loops import erasure as loop
from orchestra.protocol.tool_calls import Publication
from orchestra.queries.erasure.erasure_targets import BULK, ERASURE_TARGETS
from orchestra.queries.erasure.preview import places_of
from orchestra.schemas.automation import IncomingSpec, OutgoingSpec, ScheduleSpec
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import (
    Attachment,
    AttachmentChunk,
    AuditEntry,
    Card,
    Channel,
    Checkout,
    Delivery,
    Dispatch,
    Erasure,
    EventRow,
    Grant,
    HistorySummary,
    HostVisit,
    Job,
    Memory,
    Message,
    OutgoingWebhook,
    Project,
    SkillProposal,
    Table,
    ToolUse,
    Turn,
    Workspace,
)
from support.action_harness import ADA, BOB, CHANNEL
from support.erasure import MARK, SECRET, carry_out, columns_holding, everything, holding, spread, upload

# Tables that `ERASURE_TARGETS` leaves out, and columns that it leaves as they are, by the reason for that.
HOLD_NO_CHANNEL = """providers installation handles humans identities tokens agents projects hosts monthly_budget
    push_key subscriptions pushes home_removals price_lookups provider_queues mcp_sign_ins merge_cursors skills
    skill_versions skill_contents"""
HOLD_NO_TEXT = """applied_settings audit chains erasures spending memberships outgoing_webhooks
    unattended_starts outside_sources model_windows thread_activity thread_spending message_reads"""
FOLLOW_ANOTHER_TABLE = "attachment_chunks card_items"
NAMES_AND_FIXED_WORDS = """agent author author_kind lane kind state role routing redacted_by humans askers usage sender
    read_by deferred_wake note end_reason runner_kind host_id unavailable provider
    handover interim effect basis decided_by key host ended_by boot_id reason model copies call_id source digest
    debts merge merging_pull_request direct_human direct_agent
    granted_by session_key flagged_by reviewed_by project published pull_request name status owner mode secretary lead
    backstage projects checkouts opened_by applied uploader media_type set_by cron time_zone skipped webhook_id event
    saved_in human threads reads unanswered skills skill issue_label seen updated_at labelling
    wakes sealed_signing_secret"""


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(loop, "ROWS", 7)
    monkeypatch.setattr("orchestra.queries.erasure.erasure_targets._KEYS", 10)


def test_every_table_and_column_that_could_hold_text_is_accounted_for():
    tables = Table.metadata.tables
    excused = " ".join([HOLD_NO_CHANNEL, HOLD_NO_TEXT, FOLLOW_ANOTHER_TABLE]).split()
    assert set(tables) == {*(place.table.__tablename__ for place in ERASURE_TARGETS), *excused}
    for place in ERASURE_TARGETS:
        columns = tables[place.table.__tablename__].c
        texts = {
            each.name for each in columns if isinstance(getattr(each.type, "impl", each.type), sa.String | sa.JSON)
        }
        assert texts <= {*place.texts, *NAMES_AND_FIXED_WORDS.split()}, place.table
    assert all(place.blank is None or set(place.texts) <= set(place.blank) for place in BULK)


def plant_everywhere(harness):
    """What no action can make in the harness, such as a host's output, is written into its row."""
    todo_text = "An item from before"
    spread(harness, f"Use {MARK} for it", MARK)
    harness.say("Split", by=BOB, client_id=f"{MARK}-1", attachments=[upload(harness, "split.txt", b"a ze", b"bra b")])
    harness.do(edit_message, BOB, CHANNEL, harness.say(f"@ada a {MARK}", by=BOB).id, "@ada a horse")
    harness.answer(f"It is {MARK}.")
    harness.call("sam", "task_create", name="task", prompt=f"Feed the {MARK}.", agents=["sam"])
    harness.do(notes.update_todo, ADA, CHANNEL, harness.do(notes.add_todo, ADA, CHANNEL, todo_text).id, MARK, None)
    harness.do(notes.update_memory, ADA, harness.do(notes.add_memory, ADA, "sam", "By hand").id, f"By hand: {MARK}")
    harness.change(goal=f"Goal {MARK}", context=f"Context {MARK}")
    harness.do(schedules.create_schedule, ADA, CHANNEL, ScheduleSpec(name="daily", cron="@daily", prompt=MARK))
    harness.do(incoming.create_incoming, ADA, CHANNEL, IncomingSpec(name="in", prompt=MARK, when={"a": [MARK]}))
    harness.do(
        outgoing.create_outgoing, ADA, CHANNEL, OutgoingSpec(name="out", url="https://example.com"), is_internal=False
    )

    def write(ctx):
        db, here = ctx.db, {"channel_id": ctx.db.one(Channel, name=CHANNEL).id}
        turn, job, text = db.find(Turn)[0], db.find(Job)[0], f"a {MARK} b"
        sources = [{"url": "https://example.com/", "title": text}]
        db.update(turn, partial_text=text, error=text, sources=sources)
        db.update(db.find(Message, author_kind="agent")[0], sources=sources)
        db.update(job, description=text, url=f"ws://example.com/{MARK}", until=text)
        db.update(db.find(Dispatch)[0], given_id=text)
        publication = Publication(
            destination="To main",
            commits_heading="Commits",
            commits=[text],
            files_heading="Files",
            files=[],
            warnings=[],
            title=text,
            body=text,
        )
        db.update(
            db.find(Card, kind="approval")[0], tool=text, text=publication.text, publication=publication.model_dump()
        )
        link = f"https://example.com/{MARK}"
        db.update(db.find(Message, author_kind="system")[0], text=f"Pull request: {link}", link=link)
        db.update(db.first(EventRow, kind="runner.started"), backstage_fields={"detail": text})
        db.insert(
            HistorySummary, **here, agent="sam", prompt_id=1, up_to=1, text=text, since=ctx.now, created_at=ctx.now
        )
        db.insert(
            Grant, **here, agent="a", lane="backstage", action=text, digest="1", granted_by="ada", created_at=ctx.now
        )
        project = {"source": "s", "base": "main", "setup": "", "env": {}, "mounts": [], "network": False, "users": None}
        db.insert(
            Project, name="p", sealed_credential=None, github_api=None, check_on=None, created_at=ctx.now, **project
        )
        db.insert(Checkout, **here, project="p", state="ready", turn_id=turn.id, output=text)
        db.update(db.find(Attachment)[0], path=text)
        db.update(db.one(Workspace, **here), left=[text])
        visit = {"host": text, "port": 443, "refusal": text, "is_background": False, "created_at": ctx.now}
        db.insert(HostVisit, **here, root_id=here["channel_id"], turn_id=turn.id, **visit)
        proposed = {"name": text, "description": text, "body": text, "files": [[text, text]], "reason": text}
        made = {"turn_id": turn.id, "message_id": db.find(Message)[0].id, "agent": "sam", "created_at": ctx.now}
        db.insert(SkillProposal, **here, **proposed, **made, base=None)
        hook = {"outgoing_id": db.find(OutgoingWebhook)[0].id, "webhook_id": "w", "event": "test", "seq": 1}
        db.insert(Delivery, **here, **hook, result=text, created_at=ctx.now, next_attempt_at=None)

    harness.do(write)
    assert columns_holding(harness) >= {
        f"{it.table.__tablename__}.{name}" for it in ERASURE_TARGETS for name in it.texts
    }


def test_an_erased_text_is_in_no_column_afterwards(harness):
    plant_everywhere(harness)
    harness.do(erase_text, ADA, CHANNEL, MARK)
    carry_out(harness)
    assert columns_holding(harness) == set()
    assert b"".join(chunk.data for chunk in harness.rows(AttachmentChunk)[-2:]) == b"a ***** b"
    assert all(json.loads(use.arguments) is not None for use in harness.rows(ToolUse))
    assert sorted(harness.working) == ["a", "sam", "sam"]


def test_nothing_else_changes(harness):
    plant_everywhere(harness)
    harness.do(create_channel, ADA, ChannelSpec(name="other", agents=[], goal=f"Another {MARK}"))
    harness.say(f"The {MARK} elsewhere", channel="other")
    harness.do(lambda ctx: notes.save(ctx, "ada", "sam", f"The {MARK} from elsewhere", harness.rows(Channel)[-1].id))
    harness.do(erase_text, ADA, CHANNEL, MARK)
    # Only now, since restarting the agents is a change of its own.
    before = everything(harness)
    for erasure in harness.rows(Erasure, host=None):
        asyncio.run(loop.erase_in_database(harness.actions, erasure))
    after = everything(harness)

    expected_too = {"seq", "terms", "copies", "spent", "outside_writes", "client_id", "link", "publication"}
    assert after.pop("grants") == []
    for table, rows in after.items():
        # It adds only events.
        kept = [row for row in rows if row.get("kind") != "text.erased"]
        for old, new in zip(before[table], kept, strict=True):
            is_elsewhere = "elsewhere" in str(old) or old.get("name") == "other"
            for column in old.keys() - (set() if is_elsewhere else expected_too):
                if column == "content":
                    old[column].pop("native", None)
                wanted = str(old[column]) if is_elsewhere else str(old[column]).replace(MARK, "[redacted]")
                if column == "data":
                    assert len(new[column]) == len(old[column])
                else:
                    assert (
                        str(new[column])
                        .replace("Run redacted", "Run [redacted]")
                        .replace("Use redacted", "Use [redacted]")
                        == wanted
                    ), (table, column)
    carry_out(harness)


def test_a_member_erases_only_what_they_wrote_and_sees_only_the_places_that_they_may_read(harness):
    plant_everywhere(harness)
    for refused, refusal in (("An earlier remark", Forbidden), ("it", Invalid)):
        with pytest.raises(refusal):
            harness.do(erase_text, BOB, CHANNEL, refused)
    seen = {by: {each.kind for each in harness.read(places_of, MARK, by=by).items} for by in (BOB, ADA)}
    assert seen[BOB] == {"message", "earlier version", "attachment", "question", "turn", "punch list", "settings"}
    assert {"approval", "tool call", "job", "memory", "review note", "history"} <= seen[ADA]
    assert "Look into" not in str(harness.read(places_of, MARK, by=BOB))
    harness.do(erase_text, BOB, CHANNEL, MARK)
    carry_out(harness)
    # The owner wrote that one, and for all of their channels.
    assert (columns_holding(harness), harness.rows(Memory)[-1].text) == ({"memories.text"}, f"By hand: {MARK}")
    assert [entry.detail for entry in harness.rows(AuditEntry, what="text.erased", actor="bob")] == [{"characters": 5}]


def test_an_approval_whose_command_changes_can_no_longer_be_accepted(harness):
    harness.agent("a", permissions=["shell"])
    harness.open("a", made=["a"]).say("Go.")
    harness.call("a", "shell", command=f"rm -r /tmp/{MARK}")
    harness.do(erase_text, ADA, CHANNEL, MARK)
    carry_out(harness)
    assert [(card.text, card.state) for card in harness.rows(Card)] == [("rm -r /tmp/[redacted]", "withdrawn")]


def test_a_word_that_orchestra_uses_too_leaves_its_records_working(harness):
    spread(harness)
    for word in ("todo_list", "pending", "response", "front", "completed", "agents"):
        harness.do(erase_text, ADA, CHANNEL, word)
        carry_out(harness)
    assert harness.rows(ToolUse, name="todo_list")
    assert harness.turn("a").plan[0]["state"] == "pending"
    harness.finish()


def test_a_memory_is_reached_under_a_new_owner(harness):
    harness.agent("a", permissions=["memory.write"])
    harness.open("a", made=["a"]).say(SECRET)
    harness.call("a", "memory_save", text=SECRET)
    harness.change(owner="bob")
    harness.do(erase_text, BOB, CHANNEL, SECRET)
    carry_out(harness)
    assert holding(harness) == set()
