"""A long conversation with one model agent, and how much of each request a provider could take from its cache."""

import os
import random
import re
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from support.fakes.provider_formats import chat

TURNS = 200
CONTEXT_TOKENS = 8192
FIRST_FACT = "The launch word is heron."
_WORDS = ("plan", "review", "the", "release", "and", "ship", "a", "fix", "for", "search", "before", "Friday")
_ASKS_FOR_A_SUMMARY = "Write the notes that you will be given"


def _text(seed: int, chars: int = 200) -> str:
    return " ".join(random.Random(seed).choices(_WORDS, k=chars))[:chars]


def messages(turns: int = TURNS) -> Iterator[str]:
    yield FIRST_FACT
    yield from (f"Message {number}: {_text(number)}" for number in range(2, turns + 1))


def is_summarising(request: Any) -> bool:
    return _ASKS_FOR_A_SUMMARY in (request.body["messages"][-1]["content"] or "")


def answer(request: Any) -> Any:
    """Every tenth turn changes the status or the punch list. A summary is as long as allowed, and keeps the fact."""
    last = request.body["messages"][-1]
    if is_summarising(request):
        words = int(re.findall(r"at most (\d+) words", last["content"])[0])
        return chat(FIRST_FACT * (FIRST_FACT.encode() in request.raw), _text(len(request.raw), 6 * words))
    number = int(found[-1]) if (found := re.findall(r"Message (\d+)", last["content"])) else 1
    if last["role"] == "user" and number % 10 == 0:
        tool, field = ("set_status", "status") if number % 20 else ("todo_add", "text")
        return chat(calls=[(f"call_{number}", tool, f'{{"{field}": "At {number}"}}')])
    return chat(_text(-number))


def converse(api: Any, channel: str, texts: Iterator[str]) -> None:
    """Says each text once the one before it has been answered."""
    for text in texts:
        said, deadline = api.post(f"/channels/{channel}/messages", text=text), time.monotonic() + 120
        while not api.get(f"/channels/{channel}/messages", after=said["seq"])["items"]:
            assert time.monotonic() < deadline, f"no answer came to {text[:20]}"
            time.sleep(0.02)


def repeated_share(bodies: Sequence[bytes]) -> tuple[float, float]:
    """Of the bytes that begin as the request before did: the mean share of a request, and the share of them all."""
    repeated = [len(os.path.commonprefix(pair)) for pair in pairwise([b"", *bodies])]  # noqa: RUF071
    shares = (count / len(body) for count, body in zip(repeated, bodies, strict=True))
    return fmean(shares), sum(repeated) / sum(map(len, bodies))
