"""A model as the tool loop sees it, whoever provides it."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from orchestra.host.concurrency import importing
from orchestra.host.runners.interface import RunnerReply, TurnFailed
from orchestra.protocol.history import Content
from orchestra.protocol.runners import PROVIDERS, ModelRunner
from orchestra.protocol.turns import ToolOffer


class RetryableError(TurnFailed):
    """The same request may work later. `fault` is what a server said that blamed itself, and not its load."""

    def __init__(self, cause: str, retry_after_s: float | None = None, fault: str = "") -> None:
        super().__init__(cause)
        self.retry_after_s, self.fault = retry_after_s, fault


class ContextOverflow(TurnFailed):
    """The request is too large for the model."""


@dataclass(frozen=True)
class ModelQuery:
    preamble: str
    tools: Sequence[ToolOffer]
    history: Sequence[Content]
    # The images among its prompts' attachments that the model is to see, by id.
    pictures: Mapping[int, bytes] = field(default_factory=dict)


class ModelEndpoint(Protocol):
    async def ask(self, question: ModelQuery, write: Callable[[str], None]) -> RunnerReply:
        """One request, never retried. Returns a whole response or raises `TurnFailed`."""

    async def aclose(self) -> None: ...


def find_key(settings: ModelRunner) -> str | None:
    variable = _key_variable(settings)
    return settings.api_key or (variable and os.environ.get(variable, "").strip()) or None


async def connect(settings: ModelRunner, key: str | None) -> ModelEndpoint:
    variable = _key_variable(settings)
    if key is None and variable:
        raise TurnFailed(
            f"there is no API key for {settings.model}: give the agent an api_key, "
            f"or set {variable} in the host's environment and restart the host"
        )
    if key and not (key.isascii() and key.isprintable()):
        raise TurnFailed(f"{variable} on the host has a line break or a character that is not ASCII")
    return await asyncio.to_thread(_load, settings, key)


def _key_variable(settings: ModelRunner) -> str | None:
    return settings.api_key_env or PROVIDERS[settings.provider]


def _load(settings: ModelRunner, key: str | None) -> ModelEndpoint:
    with importing:
        from orchestra.host.runners.model.client import Client

        return Client(settings, key)
