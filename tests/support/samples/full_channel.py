"""A Secretary's channel that has one of everything, and is full of marked text."""

import re

from orchestra.actions import projects, providers, reviews, schedules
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
from orchestra.schemas.providers import ProviderSpec
from orchestra.schemas.specs import HumanSpec
from orchestra.store.tables import Card, Grant, Job, Memory, Message, SkillProposal, Todo, Token
from support.action_harness import ADA, HOST
from support.samples.skills import add_skill

FRONT, BACKSTAGE = "animal giraffe", "animal zebra"
OLGA = Caller("olga", admin=False)


def fill(harness, nowhere, *, in_a_thread=False):
    """Returns what each parameter stands for, by the word before it in a path."""
    for handle in ("olga", "pat"):
        harness.do(accounts.add_human, ADA, HumanSpec(handle=handle))
    harness.do(accounts.create_api_token, "olga")
    harness.do(projects.save_project, ADA, ProjectSpec(name="site", source=nowhere, base="main"), None)
    harness.do(providers.create_provider, ADA, ProviderSpec(name="gateway", kind="openai", base_url=nowhere))
    harness.agent("sam")
    harness.agent("a", permissions=["shell", "memory.write", "skills.propose"])
    add_skill(harness)
    roles = {"mode": "secretary", "secretary": "sam", "owner": "olga"}
    harness.open("sam", "a", made=("sam", "a"), goal=FRONT, projects=["site"], **roles)
    if in_a_thread:
        harness = harness.thread(f"@olga {FRONT}", by=Caller("bob", admin=False))
    harness.do(
        schedules.create_schedule, OLGA, harness.channel, ScheduleSpec(name="check", quiet_minutes=60, prompt=BACKSTAGE)
    )
    harness.do(incoming.create_incoming, OLGA, harness.channel, IncomingSpec(name="hook"))
    harness.do(
        outgoing.create_outgoing, OLGA, harness.channel, OutgoingSpec(name="hook", url=nowhere), is_internal=False
    )
    file = harness.do(attachments.begin_upload, OLGA, harness.channel, "a.txt", "text/plain", len(FRONT), None)
    harness.do(attachments.add_chunk, file, 0, FRONT.encode())
    harness.do(attachments.finish_upload, file)

    harness.say(FRONT, by=Caller("bob", admin=False))
    harness.say(FRONT, by=OLGA, attachments=[file.id])
    for number in range(3):
        harness.call("sam", "dispatch", agents=["a"], instruction=BACKSTAGE, dispatch_id=f"{BACKSTAGE} {number}")
    harness.reply("sam", FRONT)
    harness.call("sam", "ask_human", question=FRONT)
    harness.reply("a", BACKSTAGE)
    failed = harness.turn("a")
    for tool, argument in (("todo_add", "text"), ("memory_save", "text")):
        harness.call("a", tool, narration=BACKSTAGE, **{argument: BACKSTAGE})
    harness.call("a", "propose_skill", name="triage", reason=BACKSTAGE, description=BACKSTAGE, text=BACKSTAGE)
    harness.reply("a", BACKSTAGE, outcome="failed", error=BACKSTAGE)
    note = harness.do(reviews.add_note, OLGA, harness.channel, failed.id, BACKSTAGE)

    harness.call("a", "set_status", narration=BACKSTAGE, status=BACKSTAGE)
    harness.submit("a", job := harness.ask_for("a", "shell", command=f"echo {BACKSTAGE}", background=True))
    harness.do(approval_decisions.decide, OLGA, harness.rows(Card, kind="approval")[0].id, accept=True, remember=True)
    harness.submit("a", job)
    harness.lose("a")
    harness.do(
        host_reports.report_retry, HOST, RetryReport(**harness.about(harness.turn("a")), cause=BACKSTAGE, delay_s=1)
    )
    harness.call("a", "shell", command=f"rm {BACKSTAGE}")
    rows = {
        "approvals": harness.rows(Card, kind="approval", state="pending"),
        "questions": harness.rows(Card, kind="question"),
        "messages": harness.rows(Message, lane="backstage"),
        "grants": harness.rows(Grant),
        "jobs": harness.rows(Job),
        "todos": harness.rows(Todo),
        "memories": harness.rows(Memory),
        "skill-proposals": harness.rows(SkillProposal),
        "turns": [failed],
        "attachments": [file],
        "review-notes": [note],
    }
    return {word: found[0].id for word, found in rows.items()} | {
        "channels": harness.channel,
        "agents": "a",
        "people": "pat",
        "callback": "0",
        "projects": "site",
        "changes": "site",
        "providers": "gateway",
        "skills": "release",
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
        "tokens": id_of(harness.rows(Token, kind="api")[0]),
    }


def real_parameters(path, things):
    return {name: things[word] for word, name in re.findall(r"([\w-]+)/{(\w+)}", path)}
