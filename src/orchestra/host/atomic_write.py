"""Writes small files atomically."""

from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    """Replaces a private file by a rename, so that a host that is killed never leaves half of it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.tmp")
    draft.touch(mode=0o600)
    draft.write_text(text, encoding="utf-8", errors="replace")
    draft.replace(path)
