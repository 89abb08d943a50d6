"""Splits a message between nodes into chunks that fit in a PostgreSQL NOTIFY, and joins them again.

A chunk is `SENDER LEFT TEXT`, where LEFT counts down to 0. The chunks of a message are sent in one transaction, so they
arrive together, in order, and all or none.
"""

# PostgreSQL takes fewer than 8,000 bytes.
PIECE_CHARS = 7_900


def split_into_chunks(sender: int, text: str) -> list[str]:
    """Splits a text into NOTIFY payloads. The text must be ASCII, because the limit is in bytes."""
    starts = range(0, len(text), PIECE_CHARS)
    return [f"{sender} {len(starts) - done} {text[at : at + PIECE_CHARS]}" for done, at in enumerate(starts, 1)]


class ChunkJoiner:
    def __init__(self) -> None:
        self._begun: dict[int, list[str]] = {}

    def add(self, piece: str) -> tuple[int, str] | None:
        """Adds a chunk, and returns the sender and the whole text once the last chunk has arrived.

        Raises ValueError for a malformed chunk.
        """
        number, left, text = piece.split(" ", 2)
        self._begun.setdefault(sender := int(number), []).append(text)
        return (sender, "".join(self._begun.pop(sender))) if left == "0" else None
