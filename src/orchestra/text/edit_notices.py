"""Writes what an agent is told of messages that were edited after it had read them."""

from collections.abc import Sequence
from dataclasses import replace

from orchestra.core.erasure.copies import Passage
from orchestra.text.prompts import FRAME_TOKENS, BacklogMessage, cost, frame_message

EDITED = (
    "These messages were edited after you read them, and now read as follows. "
    "Go by the new text from here on. An edit is not a new request."
)
END_OF_EDITS = "That is all that was edited."
_LEAST_TOKENS = 100


def edit_notice(messages: Sequence[BacklogMessage], tokens: int) -> Passage:
    """Writes the notice in about that many tokens. Long messages are shortened first, and then the oldest left out."""
    kept = list(messages[-max(tokens // _LEAST_TOKENS, 1) :])
    # Taking the shortest first leaves what they do not need to the longer ones.
    for rank, place in enumerate(sorted(range(len(kept)), key=lambda place: cost(kept[place].body))):
        share = max(tokens // (len(kept) - rank), _LEAST_TOKENS) - FRAME_TOKENS
        kept[place] = replace(kept[place], body=kept[place].body.shortened(share))
        tokens -= cost(kept[place].body)
    dropped = len(messages) - len(kept)
    older = [f"[{dropped} older ones left out here; read_transcript has the messages]"] if dropped else []
    framed = (frame_message(message, note="edited") for message in kept)
    return Passage.joined([EDITED, *older, *framed, END_OF_EDITS])
