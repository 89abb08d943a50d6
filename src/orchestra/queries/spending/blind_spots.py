"""Finds the agents whose usage a budget cannot see, even before they have made a request."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from orchestra.core.budgets import Unit, is_expected_to_have_cost, needs_price_table, unseen_cost_warning
from orchestra.queries.channels.ancestors import home_id, with_ancestors
from orchestra.queries.directory import roster_of, runner_of, runners_with_keys
from orchestra.queries.providers import provider_name_of
from orchestra.schemas.crew_file import CrewFile
from orchestra.schemas.providers import ProviderSpec
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, MonthlyBudget, PriceLookup, Provider, RosterEntry, Spending, table_of

_SPENDING, _CHANNELS, _SEATS = table_of(Spending), table_of(Channel), table_of(RosterEntry)
_REPORTED = (
    sa.select(
        _SPENDING.c.agent,
        _SPENDING.c.model,
        sa.func.sum(_SPENDING.c.requests - _SPENDING.c.uncounted),
        sa.func.sum(_SPENDING.c.requests - _SPENDING.c.unpriced),
    )
    .group_by(_SPENDING.c.agent, _SPENDING.c.model)
    .having(sa.func.sum(_SPENDING.c.requests - _SPENDING.c.cut_off) > 0)
)
# A channel's newest threads stand for the others, of which there may be thousands.
_NEWEST_THREADS = (
    sa.select(_CHANNELS.c.id)
    .where(_CHANNELS.c.parent_id == sa.bindparam("channel_id"), _CHANNELS.c.root_message_id.is_not(None))
    .order_by(_CHANNELS.c.id.desc())
    .limit(50)
)
_REPORTED_IN_CHANNEL = _REPORTED.where(
    (_SPENDING.c.channel_id == sa.bindparam("channel_id")) | _SPENDING.c.channel_id.in_(_NEWEST_THREADS)
)
_WITH_DOLLAR_BUDGET = sa.select(_CHANNELS.c.id).where(_CHANNELS.c.budget_usd.is_not(None)).limit(1)
_MONTHLY = "The monthly budget in dollars"


def model_of(agent: Agent, fallback: int = 0) -> str:
    """Returns the model name under which the spending of an agent's runner, or of one of its fallbacks, is recorded."""
    return _recorded_name(runner_of(agent, fallback))


def blind_spots(db: Reader, agents: Sequence[Agent], channel_id: int | None = None) -> dict[Unit, list[str]]:
    """Returns, for each unit, the handles of those agents that have a runner or a fallback that does not report it.

    It goes by what an agent's present models have reported, in one channel or in all, and else by what is expected.
    """
    statement, values = (_REPORTED_IN_CHANNEL, {"channel_id": channel_id}) if channel_id else (_REPORTED, {})
    rows = db.connection.execute(statement, values)
    reported = {(agent, model): (counted, priced) for agent, model, counted, priced in rows}
    missing = {lookup.model for lookup in db.find(PriceLookup, has_price=False)}
    providers = {provider.name: provider for provider in db.find(Provider)}
    blind: dict[Unit, dict[str, None]] = {"tokens": {}, "usd": {}}
    for agent in agents:
        for runner in runners_with_keys(agent):
            provider = providers.get(provider_name_of(runner) or "")
            listed = _name_in_price_table(runner, provider)
            expected = listed is None or is_expected_to_have_cost(listed, is_missing_from_table=listed in missing)
            counted, priced = reported.get((agent.handle, _recorded_name(runner)), (True, expected))
            if provider and (listed is None or not expected):
                # Its provider's prices may have changed since those requests.
                priced = counted and expected
            blind["tokens"] |= {} if counted else {agent.handle: None}
            blind["usd"] |= {} if priced else {agent.handle: None}
    return {unit: list(handles) for unit, handles in blind.items()}


def _name_in_price_table(runner: Mapping[str, Any], provider: Provider | ProviderSpec | None) -> str | None:
    """Returns a model as KIND:NAME, a coding agent's preset, or None for a model whose provider states its price."""
    if provider is None:
        return _recorded_name(runner)
    model = runner["model"].partition(":")[2]
    return None if model in provider.prices else f"{provider.kind}:{model}"


def monthly_warnings(db: Reader, agents: Sequence[Agent]) -> list[str]:
    """Returns a warning if there is a monthly budget in dollars, and it cannot see the cost of some of these agents."""
    blind = blind_spots(db, agents)["usd"] if _has_monthly_dollars(db) else []
    return [unseen_cost_warning(_MONTHLY, blind)] if blind else []


def channel_warnings(db: Reader, channel: Channel) -> list[str]:
    """Returns a warning for each budget in dollars that covers a channel and cannot see some of its agents' cost."""
    budgets = [
        "This channel's budget in dollars"
        if holder.id == home_id(channel)
        else "The parent channel's budget in dollars"
        for holder in _with_dollar_budgets(db, channel)
    ]
    budgets += [_MONTHLY] if _has_monthly_dollars(db) else []
    blind = blind_spots(db, roster_of(db, channel.id), channel.id)["usd"] if budgets else []
    return [unseen_cost_warning(budget, blind) for budget in dict.fromkeys(budgets) if blind]


def agent_warnings(db: Reader, handles: Iterable[str]) -> list[str]:
    """Returns a warning for each budget in dollars that covers some of these agents and cannot see their cost.

    The warnings name channels, so they are for admins.
    """
    agents = db.find(Agent, handle=tuple(handles), deleted_at=None)
    unseen: defaultdict[str, set[str]] = defaultdict(set)
    seats = sa.select(_SEATS.c.channel_id).where(_SEATS.c.agent.in_([agent.handle for agent in agents]))
    channels = sa.select(_CHANNELS).filter_by(status="open", root_message_id=None).where(_CHANNELS.c.id.in_(seats))
    for channel in db.select(Channel, channels.order_by(_CHANNELS.c.id)):
        for holder in _with_dollar_budgets(db, channel):
            present = [agent for agent in roster_of(db, channel.id) if agent in agents]
            unseen[holder.name].update(blind_spots(db, present, channel.id)["usd"])
    return monthly_warnings(db, agents) + [
        unseen_cost_warning(f"The budget in dollars of #{name}", sorted(blind))
        for name, blind in unseen.items()
        if blind
    ]


def models_to_look_up(db: Reader, coming: CrewFile | None = None) -> list[str]:
    """Returns the models, of the agents and of a `coming` crew file, that have yet to be looked up in the price table.

    There are none while there is no budget in dollars, since nothing else needs the answer.
    """
    coming = coming or CrewFile([], [], [])
    budget_is_coming = any(channel.budget_usd is not None for channel in coming.channels)
    if not (budget_is_coming or _has_monthly_dollars(db) or db.connection.scalar(_WITH_DOLLAR_BUDGET)):
        return []
    runners = [runner for agent in db.find(Agent, deleted_at=None) for runner in runners_with_keys(agent)]
    runners += [runner.model_dump() for agent in coming.agents for runner in (agent.runner, *agent.fallbacks)]
    stored = {provider.name: provider for provider in db.find(Provider)}
    # The merge may keep a stored provider or take the file's.
    models = {
        _name_in_price_table(runner, providers.get(provider_name_of(runner) or "")) or ""
        for providers in (stored, stored | {provider.name: provider for provider in coming.providers})
        for runner in runners
    }
    return sorted(filter(needs_price_table, models - {lookup.model for lookup in db.find(PriceLookup)}))


def _recorded_name(runner: Mapping[str, Any]) -> str:
    return str(runner.get("model") or runner.get("preset") or runner["kind"])


def _has_monthly_dollars(db: Reader) -> bool:
    monthly = db.first(MonthlyBudget, id=1)
    return monthly is not None and monthly.budget_usd is not None


def _with_dollar_budgets(db: Reader, channel: Channel) -> list[Channel]:
    return [each for each in with_ancestors(db, channel) if each.budget_usd is not None]
