"""Plants a secret in everything that a channel stores, and looks for it in every column of every table."""

import asyncio
import json

from orchestra.actions import reviews
from orchestra.actions.channels import attachments
from orchestra.actions.erasure import batches
from orchestra.actions.tools import tool_calls
from orchestra.actions.turns import host_reports
from orchestra.orchestrator.loops.erasure import erase_in_database
from orchestra.protocol.history import Response, ToolCall
from orchestra.protocol.tool_calls import ActivityReport, OwnCall, PlanStep
from orchestra.protocol.turns import StepReport
from orchestra.store.tables import Erasure, Job, Table
from support.action_harness import ADA, BOB, CHANNEL, HOST

MARK = "zebra"
SECRET = f'The {MARK} key is "{MARK}-é密",\n  so {MARK} it.'


def everything(harness):
    """Every row as a dictionary, by table."""

    def read(db):
        tables = Table.metadata.tables.items()
        rows = {name: db.connection.execute(table.select().order_by(*table.primary_key)) for name, table in tables}
        return {name: [dict(row) for row in found.mappings()] for name, found in rows.items()}

    return harness.actions.database.read_now(read)


def columns_holding(harness, word=MARK):
    """As TABLE.COLUMN, and `index` if the search index has it."""

    def terms(db):
        if db.connection.dialect.name != "sqlite":
            return db.connection.exec_driver_sql("TABLE message_index").all()
        vocabulary = "fts5vocab(main, message_index, row)"
        db.connection.exec_driver_sql(f"CREATE VIRTUAL TABLE IF NOT EXISTS temp.terms USING {vocabulary}")
        return db.connection.exec_driver_sql("SELECT term FROM temp.terms").all()

    cells = (
        (f"{table}.{column}", value)
        for table, rows in everything(harness).items()
        for row in rows
        for column, value in row.items()
    )
    cells = (*cells, ("index", harness.actions.database.read_now(terms)))
    return {name for name, value in cells if word.lower() in str(value).lower()}


def holding(harness, word=MARK):
    return {name.partition(".")[0] for name in columns_holding(harness, word)}


def carry_out(harness):
    """Works off every erasure. It plays the hosts too."""
    while pending := harness.rows(Erasure):
        for erasure in pending:
            if erasure.host is None:
                asyncio.run(erase_in_database(harness.actions, erasure))
            harness.do(batches.finish, erasure)
    while harness.do(attachments.sweep):
        pass


def upload(harness, name, *chunks, by=BOB):
    file = harness.do(attachments.begin_upload, by, harness.channel, name, "text/plain", sum(map(len, chunks)), None)
    for number, chunk in enumerate(chunks):
        harness.do(attachments.add_chunk, file, number, chunk)
    harness.do(attachments.finish_upload, file)
    return file.id


def spread(harness, secret=SECRET, mark=MARK):
    """Bob says the secret, and everyone passes it on in every way. Returns his message, with the crew still at work."""
    harness.agent("sam", permissions=["memory.write", "tasks.create"])
    harness.agent("a", permissions=["shell"], approvals="auto")
    harness.open("sam", "a", made=("sam", "a"), mode="secretary", secretary="sam")
    harness.say("An earlier remark.")
    harness.reply("sam", "Noted.")
    harness.wait(1)
    file = upload(harness, f"{mark}.txt", f"A file about the {mark}.\n".encode() * 3000)
    message = harness.say(secret, by=BOB, attachments=[file])
    harness.say("Are you sure?", reply_to=message.id, steer=True)
    harness.call("sam", "read_transcript", narration=secret)
    for tool, argument in (("todo_add", "text"), ("set_status", "status"), ("memory_save", "text")):
        assert not harness.call("sam", tool, **{argument: secret}).is_error
    harness.call("sam", "dispatch", agents=["a"], instruction=f"Look into this: {secret}")
    harness.call("sam", "ask_human", question=secret, options=[secret])
    harness.do(reviews.add_note, ADA, CHANNEL, harness.turn("sam").id, secret)
    harness.call("a", "shell", command=f"echo {secret}", background=True)
    own = OwnCall(id="own", name=f"Run {secret}", arguments=json.dumps({"say": secret}), result=secret)
    plan = [PlanStep(text=secret, state="pending")]
    harness.do(
        tool_calls.report_activity, HOST, ActivityReport(**harness.about(harness.turn("a")), call=own, plan=plan)
    )
    thought = Response(calls=[ToolCall(id="open", name="todo_list", arguments="{}")], native=[{"thinking": secret}])
    harness.do(host_reports.report_step, HOST, StepReport(**harness.about(harness.turn("a")), response=thought))
    harness.end_job(harness.rows(Job)[0], secret)
    assert holding(harness, mark) == {
        *("messages", "index", "attachments", "attachment_chunks", "history", "tool_uses", "inputs", "dispatches"),
        *("turns", "cards", "card_items", "jobs", "events", "review_notes", "todos", "seats", "memories"),
    }
    return message
