"""Assembles streamed tool calls, even from a Chat Completions server whose deltas break the format.

The format gives each call its own index, and sends its id and name once. Local servers omit or repeat any of the three.
No single field can be trusted, so the arguments count as evidence too: a finished JSON object cannot continue.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass, field


@dataclass
class CallDelta:
    """A fragment of a streamed tool call, or the call that several fragments add up to."""

    index: int | None = None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extras: dict[str, object] = field(default_factory=dict)
    # True once the name has been repeated after complete arguments. Any further arguments belong to another call.
    is_over: bool = False


class CallAssembly:
    """Builds whole tool calls from their deltas. `offered` holds the tools' names, by which a split name is joined."""

    def __init__(self, offered: Collection[str]) -> None:
        self.calls: list[CallDelta] = []
        self._offered = offered

    def add(self, piece: CallDelta) -> None:
        if not (piece.id or piece.name or piece.arguments or piece.extras):
            return
        call = self._nearest(piece)
        if call is None or self._is_another(call, piece):
            self.calls.append(piece)
        elif call.arguments.strip() == "{}" and _opens(piece) and not (piece.name or call.is_over):
            # The empty object was a placeholder for the arguments that arrive now.
            call.arguments = piece.arguments
        elif _starts_afresh(call, piece):
            self.calls.append(CallDelta(call.index, piece.id or call.id, call.name, piece.arguments, piece.extras))
        else:
            call.is_over |= bool(piece.name) and _is_object(call.arguments)
            if piece.name and (not call.name or self._continues_name(call, piece)):
                call.name += piece.name
            call.id = call.id or piece.id
            call.arguments += piece.arguments
            call.extras |= piece.extras

    def _nearest(self, piece: CallDelta) -> CallDelta | None:
        """Returns the call that a delta most likely continues: the newest of those that best match its id and index."""

        def agreement(call: CallDelta) -> tuple[bool, bool]:
            return bool(piece.id) and call.id == piece.id, piece.index is not None and call.index == piece.index

        return max(reversed(self.calls), key=agreement, default=None)

    def _is_another(self, call: CallDelta, piece: CallDelta) -> bool:
        other_index = None not in (piece.index, call.index) and piece.index != call.index
        other_id = bool(piece.id and call.id) and piece.id != call.id
        if piece.name and call.name and piece.name != call.name:
            return other_index or other_id or not self._continues_name(call, piece)
        if piece.name:
            # Some servers make up an id for every delta, but no call's arguments start in the middle.
            midway = bool(call.arguments and piece.arguments) and not _opens(piece) and not _is_object(call.arguments)
            return other_index or (other_id and not midway)
        # Arguments can come before their call's name.
        return (other_index and other_id) or (
            (other_index or other_id) and _opens(piece) and _is_object(call.arguments)
        )

    def _continues_name(self, call: CallDelta, piece: CallDelta) -> bool:
        joined = call.name + piece.name
        return call.name not in self._offered and any(name.startswith(joined) for name in self._offered)


def _starts_afresh(call: CallDelta, piece: CallDelta) -> bool:
    """Returns whether a delta starts a second call under the same index, id and name."""
    before = call.arguments.rstrip()
    if not before or not _opens(piece):
        return False
    if _is_object(before):
        return True
    # The previous call has broken JSON. An object with keys could continue it only where a value is expected.
    return bool(piece.name) and '"' in piece.arguments and _is_object(piece.arguments) and before[-1] not in ":,["


def _opens(piece: CallDelta) -> bool:
    return piece.arguments.lstrip().startswith("{")


def _is_object(text: str) -> bool:
    try:
        return text.rstrip().endswith("}") and isinstance(json.loads(text, strict=False), dict)
    except (ValueError, RecursionError):
        return False
