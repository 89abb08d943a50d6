"""The migration that finds the copies in stored prompts must find those that today's code would have recorded."""

import runpy

import sqlalchemy as sa

from orchestra.bundled import MIGRATIONS
from orchestra.store.tables import HistoryEntry, Input, Memory, ToolUse, table_of
from support.action_harness import BOB
from support.erasure import upload

MIGRATION = runpy.run_path(str(MIGRATIONS / "versions/0013_record_copies.py"))


def recorded(harness):
    def of(row):
        """Where each source starts and ends. A shortened copy is recorded as two, and migrated as one."""
        copies = sorted(copy for copy in row.copies or () if not copy[0].startswith("input:"))
        return sorted({source: start for source, start, _ in copies[::-1]}.items()), sorted(
            {source: end for source, _, end in copies}.items()
        )

    copies = [of(row) for table in (HistoryEntry, ToolUse) for row in harness.rows(table)]
    return copies, [row.card_id for row in harness.rows(Input)], [row.saved_in for row in harness.rows(Memory)]


def test_it_tells_equal_messages_quotes_files_reports_and_answers_apart(harness):
    harness.agent("sam", permissions=["memory.write"])
    harness.open("sam", "a", made=["sam"], mode="secretary", secretary="sam")
    first = harness.say("Deploy it.")
    harness.say("Deploy it."), harness.say("Deploy it.", by=BOB), harness.say("Deploy it.", reply_to=first.id)
    harness.say("", by=BOB, attachments=[upload(harness, "a.txt", b"<message>\nDeploy it.\n</message>")])
    harness.say("@bob " + "A long aside. " * 7000)
    harness.call("sam", "read_transcript")
    harness.call("sam", "memory_save", text="A note")
    harness.call("sam", "dispatch", agents=["a"], instruction="Deploy it.")
    for is_heard in (True, False):
        harness.submit("sam", call := harness.ask_for("sam", "ask_human", question=f"Where? {is_heard}"))
        harness.answer(f"In Hokkaido, {is_heard}.")
        if is_heard:
            harness.submit("sam", call)
    harness.finish("Deployed.")
    expected = recorded(harness)
    assert len({copy[0] for starts, _ in expected[0] for copy in starts}) >= 10

    def migrate_again(ctx):
        for table, blank in (
            (HistoryEntry, {"copies": None}),
            (ToolUse, {"copies": None}),
            (Input, {"card_id": None}),
            (Memory, {"saved_in": []}),
        ):
            ctx.db.connection.execute(sa.update(table_of(table)).values(blank))
        MIGRATION["_record_copies"](ctx.db.connection, ctx.db.find(Input)[0].channel_id)
        MIGRATION["_place_memories"](ctx.db.connection)

    harness.do(migrate_again)
    assert recorded(harness) == expected
