"""Writes a small file so that it is whole or not there."""

from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    """A host can be killed at any moment, and its successor must not find half a file."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.tmp")
    draft.touch(mode=0o600)
    draft.write_text(text, encoding="utf-8", errors="replace")
    draft.replace(path)
