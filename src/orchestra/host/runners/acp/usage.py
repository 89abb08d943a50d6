"""Works out a turn's tokens and cost from the different ways in which coding agents report them."""

import math
from collections.abc import Sequence

from acp import schema
from pydantic import ValidationError

from orchestra.protocol.turns import Usage


class PromptResponse(schema.PromptResponse):
    """ACP's prompt response plus its token counts. The presets send them here, though ACP's draft has moved them."""

    usage: schema.Usage | None = None


def total_cost(cost: schema.Cost | None) -> float | None:
    """Returns a reported cost in US dollars, or None if it is unknown. A program that lacks a model's price says 0."""
    known = cost is not None and cost.currency.upper() == "USD" and 0 < cost.amount < math.inf
    return cost.amount if cost is not None and known else None


def of_turn(reports: Sequence[schema.Usage | None], cost_before: float, cost_after: float | None) -> Usage:
    """Sums the usage reports of a turn's prompts or model calls.

    The costs are running totals. A total that is lower than before has restarted from zero.
    """
    cost = None if cost_after is None else cost_after - (cost_before if cost_after >= cost_before else 0)
    known = [report for report in reports if report is not None and report.total_tokens]
    if not known:
        return Usage(cost_usd=cost)
    cached = [report.cached_read_tokens for report in known if report.cached_read_tokens is not None]
    thought = [report.thought_tokens for report in known if report.thought_tokens is not None]
    try:
        return Usage(
            input_tokens=sum(map(_input, known)),
            output_tokens=sum(map(_output, known)),
            cached_tokens=sum(cached) if cached else None,
            reasoning_tokens=sum(thought) if thought else None,
            cost_usd=cost,
        )
    except ValidationError:
        return Usage(cost_usd=cost)


def _input(report: schema.Usage) -> int:
    """Returns the input tokens, cached ones included. Only the total tells whether a program has counted those."""
    output = report.output_tokens or 0
    if report.input_tokens is None:
        # Budgets count input plus output, so a total that comes with no split must still be in one of them.
        return report.total_tokens - output
    whole = report.input_tokens + (report.cached_read_tokens or 0) + (report.cached_write_tokens or 0)
    return whole if whole + output <= report.total_tokens else report.input_tokens


def _output(report: schema.Usage) -> int:
    """Returns the output tokens, reasoning included."""
    if report.output_tokens is None:
        return report.total_tokens - _input(report)
    whole = report.output_tokens + (report.thought_tokens or 0)
    return whole if _input(report) + whole <= report.total_tokens else report.output_tokens
