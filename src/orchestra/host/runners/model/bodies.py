"""Request bodies at a cost that does not grow with the history.

pydantic-ai and the SDKs translate, check and serialise every message of every request, though all but the last few are
what they wrote the time before. So the bytes of finished turns are kept. The libraries are given only what follows,
and the kept bytes are put back as the request leaves. The body is the one that the whole history would have given.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import httpx2

from orchestra.host.runners.model.endpoint import ModelQuery
from orchestra.protocol.history import Content, Prompt, Response
from orchestra.protocol.runners import ModelRunner

_CONVERSATION = {"openai": "input", "google": "contents"}
_PREAMBLE_FIELDS = {"system", "systemInstruction"}
_CHAT = ("xai", "openrouter", "openai-compatible")
# These move on with each request, so a message that has one is not in its lasting form.
_CACHE_MARKERS = (b'"cache_control":', b'"prompt_cache_breakpoint":')


@dataclass(frozen=True)
class _Written:
    """Finished turns, and their messages as JSON, each followed by a comma."""

    contents: Sequence[Content] = ()
    messages: bytes = b""
    has_reasoning: bool = False


class Bodies:
    """For one client, which makes one request at a time."""

    def __init__(self, settings: ModelRunner) -> None:
        self._key = _CONVERSATION.get(settings.provider, "messages")
        self._is_chat = settings.provider in _CHAT
        self._written = self._left_out = _Written()
        self._history: Sequence[Content] = ()

    def rest_of(self, question: ModelQuery) -> ModelQuery:
        """What the libraries have to write of the next request."""
        history, written = question.history, self._written
        rest = history[len(written.contents) :]
        if not (rest and isinstance(rest[0], Prompt) and history[: len(written.contents)] == written.contents):
            written = self._written = _Written()
        elif self._is_chat and written.has_reasoning and any(map(_calls_without_reasoning, rest)):
            # Such a step is sent with an empty field for it, whose name pydantic-ai learns from the other steps.
            written = _Written()
        self._history, self._left_out = history, written
        return replace(question, history=history[len(written.contents) :])

    async def complete(self, request: httpx2.Request) -> None:
        """A request hook. The conversation goes last, so that the body too only grows at its end."""
        fields = json.loads(request.content)
        messages = fields.pop(self._key)
        system = list(takewhile(lambda message: message.get("role") in ("system", "developer"), messages))
        said, last = _listed(messages[len(system) : -1]), messages[-1]
        start = _json({**fields, self._key: []}).removesuffix(b"]}")
        body = b"".join([start, _listed(system), self._left_out.messages, said, _json(last), b"]}"])
        request.stream, request.headers["Content-Length"] = httpx2.ByteStream(body), str(len(body))
        # A model that takes no system prompt gets the preamble among its messages, where it must not be kept.
        is_lasting = (system or fields.keys() & _PREAMBLE_FIELDS) and not any(it in said for it in _CACHE_MARKERS)
        if is_lasting and last.get("role") == "user" and (done := self._finished()):
            added = self._history[len(self._left_out.contents) : done]
            has_reasoning = self._left_out.has_reasoning or any(it.kind == "response" and it.native for it in added)
            self._written = _Written(self._history[:done], self._left_out.messages + said, has_reasoning)

    def _finished(self) -> int:
        """If a reply and then a prompt end the history, that prompt is the last message: how much comes before it."""
        match self._history[-2:]:
            case [Response(calls=[], text=text), Prompt()] if text.strip():
                return len(self._history) - 1
            case _:
                return 0


def _calls_without_reasoning(content: Content) -> bool:
    return isinstance(content, Response) and bool(content.calls) and not content.native


def _listed(messages: list[Any]) -> bytes:
    return _json(messages)[1:-1] + b"," if messages else b""


def _json(value: object) -> bytes:
    """Half a surrogate pair, which a model can spell in a call's arguments, stays an escape."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
