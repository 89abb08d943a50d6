"""The error of a file that gives no text."""


class Unreadable(Exception):
    """A file cannot be read as text. The message is for the agent, and names the cause."""
