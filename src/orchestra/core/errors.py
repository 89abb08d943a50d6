"""Refusals: errors that are the caller's to fix, with a message fit to show them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Fault:
    """What is wrong with one field. A form shows the cause beside that field, so the cause uses no API name."""

    # A path, such as `runner.api_key` or `deny[2]`. It is empty for a fault of no one field.
    field: str
    cause: str


@dataclass(frozen=True)
class Consequence:
    """Something that a change does besides changing fields. Its text continues "This change …"."""

    key: str
    text: str


class FieldError(ValueError):
    """For a validator of several fields: a message for programs, and the fault that a form shows."""

    def __init__(self, message: str, field: str, cause: str) -> None:
        super().__init__(message)
        self.fault = Fault(field, cause)


class Refusal(Exception):
    """The request was not carried out, and nothing was written."""

    faults: Sequence[Fault] = ()

    @classmethod
    def at(cls, field: str, cause: str, *, for_programs: str = "") -> Self:
        """A refusal of one field. `for_programs` ends the message, and is not shown in forms."""
        return cls(f"{field}: {cause}{for_programs}").about(Fault(field, cause))

    def about(self, *faults: Fault) -> Self:
        self.faults = faults
        return self


class Unauthenticated(Refusal):
    """No valid token or session."""


class Forbidden(Refusal):
    """The caller may not do this."""


class NotFound(Refusal):
    """It does not exist, or the caller may not know that it does."""


class Conflict(Refusal):
    """It contradicts what is already there."""


class Clash(Conflict):
    """Someone else has changed the same fields since the caller read them."""

    def __init__(self, fields: Sequence[str], current: Mapping[str, Any]) -> None:
        cause = "someone else has changed this in the meantime"
        super().__init__(f"{', '.join(fields)}: {cause}")
        self.faults = [Fault(field, cause) for field in fields]
        self.current = current


class Unconfirmed(Conflict):
    """The change has consequences that the caller has not agreed to."""

    def __init__(self, consequences: Sequence[Consequence]) -> None:
        super().__init__(f"this change needs confirming: it {'; it '.join(each.text for each in consequences)}")
        self.consequences = consequences


class TooLarge(Refusal):
    """It is past a size limit."""


class Invalid(Refusal):
    """The input is wrong."""


class Throttled(Refusal):
    """Too many tries; later ones may work."""


class Unavailable(Refusal):
    """Something that the request needs is not running."""
