"""Refusals: errors that are the caller's to fix, with a message fit to show them."""


class Refusal(Exception):
    """The request was not carried out, and nothing was written."""


class Unauthenticated(Refusal):
    """No valid token or session."""


class Forbidden(Refusal):
    """The caller may not do this."""


class NotFound(Refusal):
    """It does not exist, or the caller may not know that it does."""


class Conflict(Refusal):
    """It contradicts what is already there."""


class TooLarge(Refusal):
    """It is past a size limit."""


class Invalid(Refusal):
    """The input is wrong."""


class Throttled(Refusal):
    """Too many tries; later ones may work."""


class Unavailable(Refusal):
    """Something that the request needs is not running."""
