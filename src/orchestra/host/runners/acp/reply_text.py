"""Collects a coding agent's text in a turn. Text before a tool call is narration, and the last part is the reply."""

from orchestra.core import limits
from orchestra.host.runners.interface import TurnContext


class TooLong(Exception):
    pass


class ReplyText:
    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn
        self._parts: list[str] = []
        self._chars = 0
        self._message: str | None = None
        self._paused = self._is_steered = False

    @property
    def text(self) -> str:
        return "".join(self._parts)

    async def add(self, text: str, message_id: str | None) -> None:
        if self._is_steered and message_id != self._message:
            self.pause()
        if self._paused and text.strip():
            await self.narrate()
        if self._parts and message_id != self._message:
            text = f"\n\n{text}"
        self._message = message_id
        self._chars += len(text)
        if self._chars > limits.MESSAGE_CHARS:
            raise TooLong(f"the reply is over the limit of {limits.MESSAGE_CHARS:,} characters")
        self._parts.append(text)
        self._turn.write(text)

    def pause(self) -> None:
        """Marks a break in the text.

        The text so far becomes narration if more follows, and is the reply if none does.
        """
        self._paused = True

    def steer(self) -> None:
        """Notes that the turn was steered, so that from now on each message replaces the one before as the reply.

        An answer that the agent began before the steering may still arrive.
        """
        self._is_steered = True
        if self._message is None:
            self.pause()

    async def narrate(self) -> None:
        self.forget()
        await self._turn.narrate()

    def forget(self) -> None:
        self._parts, self._chars, self._paused = [], 0, False
