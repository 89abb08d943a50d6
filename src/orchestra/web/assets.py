"""Locates scripts, styles and icons. Their URLs' prefix hashes them all, so browsers may cache them for ever."""

import hashlib
from pathlib import Path

FOLDER = Path(__file__).parent / "static"
_FILES = sorted(path for path in FOLDER.rglob("*") if path.is_file())

PREFIX = f"/static/{hashlib.sha256(b''.join(path.read_bytes() for path in _FILES)).hexdigest()[:12]}"
