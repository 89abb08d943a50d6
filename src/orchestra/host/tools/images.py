"""Holds the images that tools return, until they are shown to a model or passed to a coding agent.

They stay in the memory of one generation, and the stored result has a line in place of each. An erasure retires the
channel's generations, so there is no copy for it, for retention or for a backup to reach.
"""

import asyncio
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import count

from orchestra.core.images import ScaledImage, image_type, scale_image
from orchestra.core.messages.attachments import image_tokens
from orchestra.host.runners.interface import AttemptInput, TurnContext
from orchestra.host.tools.results import ToolOutcome
from orchestra.protocol.history import Attached, Content

PER_RESULT = 5
# Dropping an image changes the request from there on, which costs its cache. So when there are more than this, many
# are dropped at once.
HELD = 10


@dataclass(frozen=True)
class _Held:
    turn: int
    call_id: str
    file: Attached
    picture: bytes


class ToolImages:
    def __init__(self) -> None:
        # Why a coding agent is given no images for now. Empty while it is given them.
        self.refusal = ""
        # The last turn in which a coding agent was given any.
        self.taken_in: int | None = None
        self._held: list[_Held] = []
        # Negative, so that none is the id of a file that a person attached.
        self._ids = count(-1, -1)
        self._noted_in: int | None = None

    @property
    def pictures(self) -> dict[int, bytes]:
        return {each.file.id: each.picture for each in self._held}

    async def keep(self, outcome: ToolOutcome, turn: TurnContext, call_id: str) -> ToolOutcome:
        """Scales and keeps a call's images. Returns the outcome with a line of text in place of each."""
        if not outcome.images:
            return outcome
        if self.refusal:
            await self._note_refusal(turn)
            return _with_lines(outcome, ["[Its images cannot be shown to you, so do not guess at them.]"])
        scaled = [await asyncio.to_thread(_scaled, data) for data in outcome.images[:PER_RESULT]]
        new = [_Held(turn.wake.turn, call_id, self._file_of(image), image.data) for image in scaled if image]
        self._held += new
        if len(self._held) > HELD:
            self._held = self._held[-PER_RESULT:]
        lines = list(map(_line_for, scaled))
        if (more := len(outcome.images) - PER_RESULT) > 0:
            lines.append(f"[{more} more left out: a result holds at most {PER_RESULT} images.]")
        return _with_lines(outcome, lines)

    def take(self, turn: int, call_id: str) -> list[bytes]:
        """Returns a call's images and forgets them, for a coding agent, whose session keeps its own copy."""
        if taken := self._of_call(turn, call_id):
            self._held, self.taken_in = [each for each in self._held if each not in taken], turn
        return [each.picture for each in taken]

    def added_to(self, content: Content, turn: int) -> Content:
        """Returns a turn's content with its images as attachments, if it is a result whose images are still held."""
        if content.kind == "tool_result" and (held := self._of_call(turn, content.call_id)):
            return content.model_copy(update={"attachments": [each.file for each in held]})
        return content

    def added_to_history(self, wake: AttemptInput) -> AttemptInput:
        if not (turns := {each.turn for each in self._held}):
            return wake
        history = [
            it.model_copy(update={"content": self.added_to(it.content, it.turn)}) if it.turn in turns else it
            for it in wake.history
        ]
        return replace(wake, history=history)

    def _of_call(self, turn: int, call_id: str) -> list[_Held]:
        return [each for each in self._held if (each.turn, each.call_id) == (turn, call_id)]

    def _file_of(self, image: ScaledImage) -> Attached:
        kind, tokens = image_type(image.data) or "", image_tokens(*image.shape)
        return Attached(id=next(self._ids), name="", media_type=kind, size=len(image.data), image_tokens=tokens)

    async def _note_refusal(self, turn: TurnContext) -> None:
        if self._noted_in != turn.wake.turn:
            self._noted_in = turn.wake.turn
            await turn.note(f"cannot see the images that its tools return, and goes on without them: {self.refusal}")


def _scaled(data: bytes) -> ScaledImage | None:
    return scale_image(BytesIO(data), kind) if (kind := image_type(data)) else None


def _line_for(image: ScaledImage | None) -> str:
    if image is None:
        return "[An image that is broken, too large, or not a PNG, JPEG, GIF, WebP or HEIC.]"
    return "[An image of {} by {} pixels. If it is not shown to you, do not guess at it.]".format(*image.shape)


def _with_lines(outcome: ToolOutcome, lines: list[str]) -> ToolOutcome:
    return ToolOutcome("\n".join(filter(None, [outcome.text, *lines])), outcome.is_error)
