"""Adds to an agent's history."""

from typing import Any

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.core.erasure.copies import StoredCopies
from orchestra.core.text.sizes import estimate_tokens
from orchestra.protocol.history import Content, Prompt, ToolResult
from orchestra.store.tables import HistoryEntry, ToolUse, Turn


def append_to_history(locked: LockedChannel, turn: Turn, content: Content, copies: StoredCopies = None) -> None:
    """Appends an entry to an agent's history. `copies` says which parts of its text are copies of messages."""
    locked.db.insert_many(HistoryEntry, [_entry(turn, content, copies)])


def append_first_prompt(locked: LockedChannel, turn: Turn, prompt: Prompt, copies: StoredCopies) -> int:
    """Appends the prompt that begins an attempt, and returns its id. Waiting for that costs PostgreSQL a round trip."""
    return locked.db.insert(HistoryEntry, **_entry(turn, prompt, copies)).id


def _entry(turn: Turn, content: Content, copies: StoredCopies) -> dict[str, Any]:
    return {
        "channel_id": turn.channel_id,
        "agent": turn.agent,
        "turn_id": turn.id,
        "attempt": turn.attempt,
        "kind": content.kind,
        "content": {"kind": content.kind} | content.model_dump(mode="json", exclude_defaults=True),
        "copies": copies,
        "tokens": estimate_tokens(content.model_dump_json(exclude_defaults=True)),
    }


def has_open_calls(locked: LockedChannel, turn: Turn) -> bool:
    """Returns whether any tool call of a model's last response is still unanswered."""
    return bool(locked.db.first(ToolUse, turn_id=turn.id, attempt=turn.attempt, in_history=True, ended_at=None))


def answer_open_calls(locked: LockedChannel, turn: Turn, because: str) -> None:
    """Adds an error result to the history for each tool call that is unanswered when an attempt ends.

    Providers refuse a history in which a tool call has no result.
    """
    if turn.requests:
        for use in locked.db.find(ToolUse, turn_id=turn.id, attempt=turn.attempt, result=None, in_history=True):
            fate = "was cut short, and its outcome is unknown" if use.started_at else "did not run"
            text = f"This call {fate}: {because}."
            append_to_history(locked, turn, ToolResult(call_id=use.call_id, name=use.name, text=text, is_error=True))
