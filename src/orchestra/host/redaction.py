"""Making a runner's text fit to leave the host."""

from collections.abc import Iterable

MASK = "[redacted]"
# Local servers take stand-in keys such as "ollama" or "x", and masking those would mangle ordinary words.
SHORTEST_SECRET = 8


def well_formed(text: str) -> str:
    """Joins surrogate pairs that came in two pieces and replaces lone ones, which UTF-8 cannot carry."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Redactor:
    def __init__(self, secrets: Iterable[str | None] = ()) -> None:
        self._secrets = [secret for secret in secrets if secret and len(secret) >= SHORTEST_SECRET]

    def whole(self, text: str) -> str:
        text = well_formed(text)
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def growing(self, text: str) -> str:
        """Leaves off an ending that more text could turn into a secret, or into one character."""
        if "\ud800" <= text[-1:] <= "\udbff":
            text = text[:-1]
        text = self.whole(text)
        return text[: len(text) - self._begun(text)]

    def broken_off(self, text: str) -> str:
        """For text that will grow no more, but may have stopped in the middle of a secret."""
        text = self.whole(text)
        begun = self._begun(text)
        return text[:-begun] + MASK if begun >= SHORTEST_SECRET else text

    def _begun(self, text: str) -> int:
        """How many characters at the end of the text are the start of a secret."""
        sizes = (size for secret in self._secrets for size in range(1, len(secret)) if text.endswith(secret[:size]))
        return max(sizes, default=0)
