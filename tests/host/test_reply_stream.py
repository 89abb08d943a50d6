"""Deltas: what is streamed, and what is held back."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host import reply_stream
from orchestra.protocol.turns import Attempt

pytestmark = pytest.mark.anyio

KEY = "sk-0123456789"


class Screen:
    """Stands in for the link, and for the peer at its end."""

    def __init__(self):
        self.deltas = []

    async def connected(self):
        return self

    async def notify(self, _, delta):
        self.deltas.append((delta.offset, delta.text))


async def streamed(monkeypatch, *steps):
    """Each step is text to write or a function of the draft. The sender gets its turn after each."""
    monkeypatch.setattr(reply_stream, "_next_batch", lambda: asyncio.sleep(0))
    screen = Screen()
    draft = reply_stream.ReplyStream(Attempt(generation=1, turn=1, attempt=1), screen, SecretMasker([KEY]))
    for step in steps:
        draft.write(step) if isinstance(step, str) else step(draft)
        for _ in range(3):
            await asyncio.sleep(0)
    await draft.close()
    return screen.deltas


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["Hé😀", "llo"], [(0, "Hé😀"), (3, "llo")]),
        ([" ", "PA", "SS", "\n"], []),
        (["PA", "SS", " rate"], [(0, "PASS rate")]),
        (["key: sk-01", "23456", "789."], [(0, "key: "), (5, "[redacted].")]),
        (["a sk-01", "x"], [(0, "a "), (2, "sk-01x")]),
        (["a\ud83d", "\ude00", "\udc00"], [(0, "a"), (1, "😀"), (2, "\ufffd")]),
        (["Half", reply_stream.ReplyStream.restart, "Half more"], [(0, "Half"), (0, ""), (0, "Half more")]),
        (["Half", reply_stream.ReplyStream.restart, "PASS"], [(0, "Half"), (0, "")]),
        (["One", " two", reply_stream.ReplyStream.resend], [(0, "One"), (3, " two"), (0, "One two")]),
        (["PA", reply_stream.ReplyStream.resend], []),
    ],
    ids=[
        "offsets count code points",
        "PASS is never streamed",
        "what only began like PASS is released",
        "a key in pieces is masked",
        "what only began like a key is released",
        "surrogates are joined or replaced",
        "a restart clears and begins at 0",
        "PASS is held back after a restart too",
        "a resend replaces everything",
        "a resend holds back as well",
    ],
)
async def test_deltas(monkeypatch, steps, expected):
    assert await streamed(monkeypatch, *steps) == expected


async def test_what_is_written_before_a_batch_is_one_delta_and_what_is_discarded_is_none(monkeypatch):
    screen, batch = Screen(), asyncio.Event()
    monkeypatch.setattr(reply_stream, "_next_batch", batch.wait)
    attempt, masker = Attempt(generation=1, turn=1, attempt=1), SecretMasker()
    kept, discarded = drafts = [reply_stream.ReplyStream(attempt, screen, masker) for _ in range(2)]
    for word in ("One", " two"):
        kept.write(word)
        discarded.write(word)
        await asyncio.sleep(0)
    discarded.discard()
    batch.set()
    await asyncio.sleep(0)
    for draft in drafts:
        await draft.close()
    assert screen.deltas == [(0, "One two")]


@given(st.lists(st.sampled_from([KEY, KEY[:5], KEY[5:], "s", "k-", " "]), max_size=8).map("".join))
def test_what_is_shown_of_growing_text_is_never_taken_back(text):
    masker = SecretMasker([KEY])
    whole = masker.whole(text)
    assert KEY not in whole
    assert all(whole.startswith(masker.mask_streaming(text[:end])) for end in range(len(text) + 1))


def test_text_that_broke_off_inside_a_key_is_masked():
    assert SecretMasker([KEY]).mask_truncated_end(f"it is {KEY[:-1]}") == "it is [redacted]"
    assert SecretMasker([KEY]).mask_truncated_end("two cats") == "two cats"


def test_a_stand_in_key_does_not_mangle_words():
    assert SecretMasker(["ollama", None]).whole("ollama is running") == "ollama is running"
