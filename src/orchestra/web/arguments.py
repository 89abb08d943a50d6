"""A tool call's arguments, for people. They are usually a JSON object, but may be any text."""

import json

from pydantic_core import from_json

_TELLING = ("command", "path", "file_path")
# More than fits on a line, so that the page marks the cut.
_GIST_CHARS = 200


def named(arguments: str) -> dict[str, str]:
    """Each argument as text. What is not a JSON object is one argument."""
    try:
        given = from_json(arguments.strip() or "{}")
    except ValueError:
        given = None
    if not isinstance(given, dict):
        return {"arguments": arguments}
    return {name: it if isinstance(it, str) else json.dumps(it, ensure_ascii=False) for name, it in given.items()}


def gist(arguments: str) -> str:
    """One line that tells this call from others of its tool."""
    given = named(arguments)
    telling = next((given[name] for name in _TELLING if name in given), ", ".join(given.values()))
    return " ".join(telling.split())[:_GIST_CHARS]
