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
    """An error from a validator of several fields, with a message for API clients and a fault for forms."""

    def __init__(self, message: str, field: str, cause: str) -> None:
        super().__init__(message)
        self.fault = Fault(field, cause)


class Refusal(Exception):
    """The base of all errors that reject a request. The request was not carried out, and nothing was written."""

    faults: Sequence[Fault] = ()

    @classmethod
    def at(cls, field: str, cause: str, *, for_programs: str = "") -> Self:
        """Builds a refusal about one field. `for_programs` is appended to the message, but is not shown in forms."""
        return cls(f"{field}: {cause}{for_programs}").about(Fault(field, cause))

    def about(self, *faults: Fault) -> Self:
        self.faults = faults
        return self


class Unauthenticated(Refusal):
    """The request has no valid token or session."""


class Forbidden(Refusal):
    """The caller lacks permission for the request."""


class NotFound(Refusal):
    """The requested thing does not exist, or the caller may not know that it does."""


class Conflict(Refusal):
    """The request conflicts with the current state."""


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
    """The request exceeds a size limit."""


class Invalid(Refusal):
    """The request's input is not valid."""


class Throttled(Refusal):
    """The caller has exceeded a rate limit, and may try again later."""


class Unavailable(Refusal):
    """Something that the request needs is not running."""
