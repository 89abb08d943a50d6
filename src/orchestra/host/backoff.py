"""How long to wait before trying again."""

import random
from collections.abc import Iterator


def delays(first_s: float, longest_s: float) -> Iterator[float]:
    """Doubling waits, jittered so that those who failed together do not return together."""
    delay = first_s
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(delay * 2, longest_s)
