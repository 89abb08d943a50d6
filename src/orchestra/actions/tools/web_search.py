"""Checks a call of `web_search` before its host runs it, and records what the search cost and found."""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.spending import charge, charge_cut_off, spent_budget, usage_with
from orchestra.actions.turns.host_reports import reported_turn
from orchestra.core.errors import Forbidden
from orchestra.core.network.search import SEARCHES_PER_TURN, SOURCES_PER_REPLY, WebSource, distinct_sources
from orchestra.protocol.turns import Ack
from orchestra.protocol.web_search import SearchReport
from orchestra.queries.projects import projects_of
from orchestra.queries.turns.web_search import why_no_search
from orchestra.store.tables import ToolUse, Turn


def require_search_allowed(locked: LockedChannel, turn: Turn) -> None:
    projects = projects_of(locked.db, locked.channel)
    if cause := why_no_search(locked.db, locked.agents[turn.agent], turn.fallback, projects):
        raise Forbidden(cause)
    if budget := spent_budget(locked):
        raise Forbidden(f"nothing was searched for, because {budget.name} is spent")
    earlier = locked.db.find(ToolUse, turn_id=turn.id, name="web_search")
    if sum(use.started_at is not None for use in earlier) >= SEARCHES_PER_TURN:
        raise Forbidden(f"a turn makes at most {SEARCHES_PER_TURN} searches. Answer from what you have found")


def report_search(ctx: ActionContext, host: str, report: SearchReport) -> Ack:
    """Charges a search to its turn, even after a stop, and keeps its sources for the turn's reply."""
    with reported_turn(ctx, host, report) as reported:
        if reported and not reported.is_repeat:
            locked, turn = reported.locked, reported.turn
            for usage in report.usages:
                charge(locked, turn, reported.generation.model or "", usage)
                turn = locked.db.update(turn, usage=usage_with(turn, usage))
            if report.was_cut_off:
                charge_cut_off(locked, turn, reported.generation)
            found = [*(turn.sources or ()), *(WebSource(url=each.url, title=each.title) for each in report.sources)]
            turn = locked.db.update(turn, sources=distinct_sources(found, SOURCES_PER_REPLY) or None)
            locked.leave_provider_queue(turn)
        return Ack(go_on=bool(reported and reported.go_on))
