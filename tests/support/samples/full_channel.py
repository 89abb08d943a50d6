"""A Secretary's channel that has one of everything, and is full of marked text."""

import re

from orchestra.actions import projects, reviews, schedules
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.channels import attachments
from orchestra.actions.people import accounts
from orchestra.actions.turns import host_reports
from orchestra.actions.webhooks import incoming, outgoing
from orchestra.core.people.permissions import Caller
from orchestra.protocol.turns import RetryReport
from orchestra.queries.people.accounts import id_of
from orchestra.schemas.automation import IncomingSpec, OutgoingSpec, ScheduleSpec
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.specs import HumanSpec
from orchestra.store.tables.approvals import Card, Grant
from orchestra.store.tables.directory import Token
from orchestra.store.tables.jobs import Job
from orchestra.store.tables.messages import Message
from orchestra.store.tables.notes import Memory, Todo
from support.action_harness import ADA, CHANNEL, HOST

FRONT, BACKSTAGE = "animal giraffe", "animal zebra"
OLGA = Caller("olga", admin=False)


def fill(stage, nowhere):
    """Returns what each parameter stands for, by the word before it in a path."""
    for handle in ("olga", "pat"):
        stage.do(accounts.add_human, ADA, HumanSpec(handle=handle))
    stage.do(accounts.create_api_token, "olga")
    stage.do(projects.save_project, ADA, ProjectSpec(name="site", source=nowhere, base="main"), None)
    stage.agent("sam")
    stage.agent("a", permissions=["shell", "memory.write"])
    roles = {"mode": "secretary", "secretary": "sam", "owner": "olga"}
    stage.open("sam", "a", made=("sam", "a"), goal=FRONT, projects=["site"], **roles)
    stage.do(schedules.create_schedule, OLGA, CHANNEL, ScheduleSpec(name="check", quiet_minutes=60, prompt=BACKSTAGE))
    stage.do(incoming.create_incoming, OLGA, CHANNEL, IncomingSpec(name="hook"))
    stage.do(outgoing.create_outgoing, OLGA, CHANNEL, OutgoingSpec(name="hook", url=nowhere), is_internal=False)
    file = stage.do(attachments.begin_upload, OLGA, CHANNEL, "a.txt", "text/plain", len(FRONT), None)
    stage.do(attachments.add_chunk, file, 0, FRONT.encode())
    stage.do(attachments.finish_upload, file)

    stage.say(FRONT, by=Caller("bob", admin=False))
    stage.say(FRONT, by=OLGA, attachments=[file.id])
    for number in range(3):
        stage.call("sam", "dispatch", agents=["a"], instruction=BACKSTAGE, dispatch_id=f"{BACKSTAGE} {number}")
    stage.reply("sam", FRONT)
    stage.call("sam", "ask_human", question=FRONT)
    stage.reply("a", BACKSTAGE)
    failed = stage.turn("a")
    for tool, argument in (("todo_add", "text"), ("memory_save", "text")):
        stage.call("a", tool, narration=BACKSTAGE, **{argument: BACKSTAGE})
    stage.reply("a", BACKSTAGE, outcome="failed", error=BACKSTAGE)
    note = stage.do(reviews.add_note, OLGA, CHANNEL, failed.id, BACKSTAGE)

    stage.call("a", "set_status", narration=BACKSTAGE, status=BACKSTAGE)
    stage.submit("a", job := stage.ask_for("a", "shell", command=f"echo {BACKSTAGE}", background=True))
    stage.do(approval_decisions.decide, OLGA, stage.rows(Card, kind="approval")[0].id, accept=True, remember=True)
    stage.submit("a", job)
    stage.lose("a")
    stage.do(host_reports.report_retry, HOST, RetryReport(**stage.about(stage.turn("a")), cause=BACKSTAGE, delay_s=1))
    stage.call("a", "shell", command=f"rm {BACKSTAGE}")
    rows = {
        "approvals": stage.rows(Card, kind="approval", state="pending"),
        "questions": stage.rows(Card, kind="question"),
        "messages": stage.rows(Message, lane="backstage"),
        "grants": stage.rows(Grant),
        "jobs": stage.rows(Job),
        "todos": stage.rows(Todo),
        "memories": stage.rows(Memory),
        "turns": [failed],
        "attachments": [file],
        "review-notes": [note],
    }
    return {word: found[0].id for word, found in rows.items()} | {
        "channels": CHANNEL,
        "agents": "a",
        "people": "pat",
        "projects": "site",
        "changes": "site",
        "hosts": "far",
        "schedules": "check",
        "incoming-webhooks": "hook",
        "outgoing-webhooks": "hook",
        "starters": "open",
        "chains": failed.chain_id,
        "generations": 1,
        "inbox": 10**6,
        "setup": "x",
        "join": "x",
        "hooks": "x",
        "tokens": id_of(stage.rows(Token, kind="api")[0]),
    }


def real_parameters(path, things):
    return {name: things[word] for word, name in re.findall(r"([\w-]+)/{(\w+)}", path)}
