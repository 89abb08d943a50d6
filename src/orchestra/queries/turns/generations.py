"""Reads a generation: its preamble, how that differs from the one before, and what it leaves out."""

from orchestra.core.errors import NotFound
from orchestra.core.people.permissions import require_manager
from orchestra.core.text.diffs import differences
from orchestra.queries.access import ChannelAccess
from orchestra.queries.directory import agent_named
from orchestra.schemas.inspection import GenerationView, PreambleView
from orchestra.store.rows import Reader
from orchestra.store.tables import Generation, Host

_MOST = 2**31 - 1
_FOR_A_MODEL = (
    "If the channel had projects, the host appended each one's AGENTS.md and list of skills, as the checkout had them "
    "at that turn, and what set-up ran. If a tool was unavailable, it appended a line that says so. None of this is "
    "stored.",
    "Each request also held the tools' definitions, and as much of the agent's earlier turns as fitted its context.",
)
_FOR_A_CODING_AGENT = (
    "A coding agent has a system prompt and tools of its own, which Orchestra does not see.",
    "A session that was kept was told only which parts of the preamble had changed. One that was not kept was also "
    "given a recap of earlier turns.",
)


def generation_view(db: Reader, generation: Generation) -> GenerationView:
    shared = {name: getattr(generation, name) for name in GenerationView.model_fields}
    return GenerationView(**shared | {"host": db.one(Host, key=generation.host).name})


def preamble_view(db: Reader, access: ChannelAccess, handle: str, number: int) -> PreambleView:
    require_manager(access.caller, access.channel.owner, "read a preamble")
    agent = agent_named(db, handle, or_deleted=True).handle
    numbers = (number - 1, number) if number <= _MOST else ()
    found = {row.number: row for row in db.find(Generation, channel_id=access.channel.id, agent=agent, number=numbers)}
    if (generation := found.get(number)) is None:
        raise NotFound(f"@{agent} has had no generation {number} in this channel")
    previous = found.get(number - 1)
    return PreambleView(
        **dict(generation_view(db, generation)),
        preamble=generation.preamble,
        additions=_additions(generation.runner_kind),
        previous=previous and generation_view(db, previous),
        changes=previous and differences(previous.preamble, generation.preamble),
    )


def _additions(runner_kind: str | None) -> list[str]:
    if runner_kind is None:
        return ["Whether this was a model or a coding agent was not recorded.", *_FOR_A_MODEL, *_FOR_A_CODING_AGENT]
    if runner_kind == "script":
        return ["This agent is scripted, so no model read it."]
    return list(_FOR_A_MODEL if runner_kind == "model" else _FOR_A_CODING_AGENT)
