"""Reads whether an agent can search the web."""

from collections.abc import Iterable

from orchestra.core.network.search import admits_search
from orchestra.protocol.providers import SEARCHING_KINDS
from orchestra.queries.directory import runners_with_keys
from orchestra.queries.providers import provider_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Project


def why_no_search(db: Reader, agent: Agent, fallback: int, projects: Iterable[Project]) -> str:
    """Returns why an agent cannot search on the runner that `fallback` names, or "" if it can."""
    if "web" not in agent.permissions:
        return "you do not have the permission web"
    if not admits_search([agent.network, *(project.network for project in projects)]):
        return "a search needs public on your network list, and on that of each project here"
    runners = runners_with_keys(agent)
    runner = runners[fallback if fallback < len(runners) else 0]
    provider = provider_of(db, runner)
    kind = provider.kind if provider else runner.get("model", "").partition(":")[0]
    return "" if kind in SEARCHING_KINDS else "your model's provider has no web search"
