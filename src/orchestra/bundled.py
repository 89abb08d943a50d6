"""Finds `templates/` and `alembic/`: inside the package in a wheel, at the top of the checkout otherwise."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent.parent

TEMPLATES = _ROOT / "templates"
MIGRATIONS = _ROOT / "alembic"
