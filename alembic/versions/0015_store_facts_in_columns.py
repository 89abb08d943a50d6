"""Give columns and fields to the facts that were stored only in text, and fill them for existing rows."""

import re
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

JSON = sa.JSON(none_as_null=True)
BATCH = 500


def table(name: str, columns: str, json_columns: str = "") -> sa.TableClause:
    typed = (sa.column(each, JSON) for each in json_columns.split())
    return sa.table(name, *map(sa.column, columns.split()), *typed)


HOSTS = table("hosts", "key name host_id")
GENERATIONS = table("generations", "model runner_kind")
HISTORY = table("history", "id turn_id attempt kind", "content")
TURNS = table("turns", "id agent attempt prompt_id error")
MESSAGES = table("messages", "id channel_id seq lane author_kind source text turn_id created_at note link")
EVENTS = table("events", "channel_id seq kind at", "fields")
CARDS = table("cards", "id effect text", "publication")
JOBS = table("jobs", "id channel_id state ended_at ended_by end_reason")

REPLAY = "You were restarted before you finished this turn, and none of your reply was posted."
PUBLISHED = re.compile(r"@\S+ pushed [0-9a-f]{8} to \S+ of \S+(?: Pull request: (https?://[!-~]+))?")
PUBLICATION = re.compile(
    r"(.*?)\n\n(New commits [^\n]*)((?:\n  [^\n]*)*)\n\n(Against [^\n]*)((?:\n  [^\n]*)*)(?:\n\n(?!Title: )(.*?))?"
    r"\n\nTitle: ([^\n]*)(?:\n\n(.*))?",
    re.DOTALL,
)
STOP_NOTE = re.compile(r"(?:@(\S+)|A crew file) (stopped|removed|closed|changed the mode|changed the Secretary)\b")
# By the verb of a note, or by the phrase that stood for who had stopped something.
REASONS = {
    "stopped": "stop",
    "removed": "roster_changed",
    "closed": "channel_closed",
    "changed the mode": "mode_changed",
    "changed the Secretary": "secretary_changed",
    "a change of roster": "roster_changed",
    "a change of mode": "mode_changed",
    "a change of Secretary": "secretary_changed",
}


def upgrade() -> None:
    op.alter_column("inputs", "riding", new_column_name="deferred_wake")
    op.add_column("generations", sa.Column("runner_kind", sa.Text(), nullable=True))
    op.add_column("messages", sa.Column("note", sa.Text(), nullable=True))
    op.add_column("messages", sa.Column("link", sa.String(), nullable=True))
    op.add_column("cards", sa.Column("publication", JSON, nullable=True))
    op.add_column("jobs", sa.Column("end_reason", sa.Text(), nullable=True))
    op.add_column("history", sa.Column("attempt", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("history", sa.Column("kind", sa.Text(), nullable=False, server_default="prompt"))
    op.add_column("hosts", sa.Column("host_id", sa.String(), nullable=False, server_default=""))
    op.drop_column("hosts", "runs_jobs")

    run = op.get_bind().execute
    run(HOSTS.update().values(host_id=sa.func.substr(HOSTS.c.key, sa.func.length(HOSTS.c.name) + 2)))
    model = GENERATIONS.c.model
    kind = sa.case((model.contains(":"), "model"), (model == "script", "script"), else_="acp")
    run(GENERATIONS.update().where(model.is_not(None)).values(runner_kind=kind))
    fill_history()
    fill_notes()
    fill_publications()
    fill_stops()


def in_batches(query: sa.Select[Any], key: sa.ColumnElement[Any]) -> Iterator[list[sa.Row[Any]]]:
    """The first column of the query is the key."""
    after = 0
    while rows := list(op.get_bind().execute(query.where(key > after).order_by(key).limit(BATCH))):
        yield rows
        after = rows[-1][0]


def fill_history() -> None:
    """An attempt begins with a prompt that says that it replays or resumes the turn, or that the turn points to."""
    query = sa.select(HISTORY.c.id, HISTORY.c.turn_id, HISTORY.c.content, TURNS.c.attempt, TURNS.c.prompt_id)
    update = HISTORY.update().where(HISTORY.c.id == sa.bindparam("entry"))
    # Only for the turns that had several attempts.
    reached: dict[int, int] = {}
    for rows in in_batches(query.where(TURNS.c.id == HISTORY.c.turn_id), HISTORY.c.id):
        values = []
        for entry, turn, content, attempts, prompt_id in rows:
            is_replay = content["kind"] == "prompt" and content.get("text", "").startswith(REPLAY)
            begins = is_replay or content.get("resumes", False) or entry == prompt_id
            if attempts > 1:
                reached[turn] = reached[turn] + begins if turn in reached else 1
            values.append({"entry": entry, "kind": content["kind"], "attempt": reached.get(turn, 1)})
        op.get_bind().execute(update, values)


def fill_notes() -> None:
    query = sa.select(MESSAGES.c.id, MESSAGES.c.text, TURNS.c.error).where(
        MESSAGES.c.author_kind == "system", MESSAGES.c.turn_id == TURNS.c.id
    )
    for rows in in_batches(query, MESSAGES.c.id):
        for message, text, error in rows:
            update = MESSAGES.update().where(MESSAGES.c.id == message)
            if published := PUBLISHED.fullmatch(text):
                op.get_bind().execute(update.values(note="published", link=published[1]))
            elif error and re.match(r"@\S+'s turn failed: ", text):
                op.get_bind().execute(update.values(note="failure"))


def fill_publications() -> None:
    for rows in in_batches(sa.select(CARDS.c.id, CARDS.c.text).where(CARDS.c.effect == "publish"), CARDS.c.id):
        for card, text in rows:
            if found := PUBLICATION.fullmatch(text):
                names = "destination commits_heading commits files_heading files warnings title body"
                parts: dict[str, Any] = dict(zip(names.split(), found.groups(""), strict=True))
                parts |= {name: parts[name].split("\n  ")[1:] for name in ("commits", "files")}
                parts["warnings"] = parts["warnings"].splitlines()
                op.get_bind().execute(CARDS.update().where(CARDS.c.id == card).values(publication=parts))


def fill_stops() -> None:
    run = op.get_bind().execute
    is_aborted = (EVENTS.c.kind == "agent.turn_complete") & EVENTS.c.fields["aborted"].as_boolean()
    interrupted = set()
    stops = sa.select(EVENTS).where((EVENTS.c.kind == "agent.turn_interrupted") | is_aborted)
    for channel, seq, kind, at, fields in run(stops.order_by(EVENTS.c.channel_id, EVENTS.c.seq)).all():
        if fields["turn_id"] in interrupted:
            continue
        if kind == "agent.turn_interrupted":
            interrupted.add(fields["turn_id"])
        if cause := stop_cause(fields.get("by") or "", fields["agent"], channel, at):
            event = EVENTS.update().where(EVENTS.c.channel_id == channel, EVENTS.c.seq == seq)
            run(event.values(fields=fields | {"by": cause[0], "reason": cause[1]}))
    for job in run(sa.select(JOBS).where(JOBS.c.state == "stopped")).all():
        by, reason = stop_cause(job.ended_by or "", "", job.channel_id, job.ended_at) or (None, None)
        run(JOBS.update().where(JOBS.c.id == job.id).values(ended_by=by, end_reason=reason))


def stop_cause(words: str, agent: str, channel: int, at: object) -> tuple[str, str] | None:
    """Returns a handle and a reason. Where the words name nobody, the note in the same commit does."""
    if words.startswith("wait_for_job"):
        return agent, "result_taken"
    if words and words not in REASONS:
        handle, comma, _ = words.removeprefix("@").partition(",")
        return handle, "channel_closed" if comma else "stop"
    notes = sa.select(MESSAGES.c.text).filter_by(channel_id=channel, created_at=at, author_kind="system", source=None)
    for text in op.get_bind().scalars(notes.order_by(MESSAGES.c.seq)):
        if found := STOP_NOTE.match(text):
            return found[1] or "system", REASONS[words or found[2]]
    return ("system", REASONS[words]) if words else None
