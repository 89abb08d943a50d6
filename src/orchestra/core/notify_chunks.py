"""Cuts what one node tells another into pieces that fit a NOTIFY, and joins them again.

A piece is `SENDER LEFT TEXT`, where LEFT counts down to 0. The pieces of a parcel are sent in one transaction, so they
arrive together, in order, and all or none.
"""

# PostgreSQL takes fewer than 8,000 bytes.
PIECE_CHARS = 7_900


def pieces_of(sender: int, text: str) -> list[str]:
    """`text` is ASCII."""
    starts = range(0, len(text), PIECE_CHARS)
    return [f"{sender} {len(starts) - done} {text[at : at + PIECE_CHARS]}" for done, at in enumerate(starts, 1)]


class ChunkJoiner:
    def __init__(self) -> None:
        self._begun: dict[int, list[str]] = {}

    def add(self, piece: str) -> tuple[int, str] | None:
        """The sender and the text, once the last piece has come. Raises ValueError for what is no piece."""
        number, left, text = piece.split(" ", 2)
        self._begun.setdefault(sender := int(number), []).append(text)
        return (sender, "".join(self._begun.pop(sender))) if left == "0" else None
