"""What may be a password."""

import unicodedata

from orchestra.core.errors import Invalid

SHORTEST = 8
LONGEST = 1000


def check_password(password: str) -> None:
    if len(password) < SHORTEST:
        raise Invalid(f"a password needs at least {SHORTEST} characters")
    if len(password) > LONGEST:
        raise Invalid(f"a password holds at most {LONGEST:,} characters")


def spelled_one_way(password: str) -> str:
    """Keyboards differ in whether an accented letter is one code point or two."""
    return unicodedata.normalize("NFC", password)
