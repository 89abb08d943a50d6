"""Records what is missing from an answer that several lists make up. A token may be allowed only some of them."""

from collections.abc import Awaitable
from typing import TypeVar

from orchestra.git.forges.client import ForgeFailed

T = TypeVar("T")


class Gaps(list[str]):
    """A sentence for each missing part."""

    def __init__(self, forge: str) -> None:
        self._forge = forge

    async def read(self, what: str, reading: Awaitable[tuple[list[T], bool]]) -> list[T]:
        """Returns as much of a list as can be read. `reading` gives its items, and whether they are all."""
        try:
            items, is_whole = await reading
        except ForgeFailed as failure:
            self.note_failure(what, failure)
            return []
        if not is_whole:
            self.note_more(what)
        return items

    def note_failure(self, what: str, failure: ForgeFailed) -> None:
        self.append(f"The {what} could not be read: {failure}.")

    def note_more(self, what: str) -> None:
        self.append(f"There are more {what} on {self._forge}.")
