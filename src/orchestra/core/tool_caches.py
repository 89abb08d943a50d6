"""Which files are a tool's cache, and so are nobody's work."""

from collections.abc import Collection

# By this file a tool says that its folder can be made again: https://bford.info/cachedir/
TAG = "CACHEDIR.TAG"
_FOLDERS = (
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".nox",
    ".gradle",
    ".turbo",
    ".parcel-cache",
    ".sass-cache",
    ".next/cache",
    ".angular/cache",
    "node_modules/.cache",
    "node_modules/.vite",
)
_ENDINGS = (".pyc", ".tsbuildinfo", "/.eslintcache", "/.stylelintcache", "/.phpunit.result.cache", "/.coverage")


def is_cache_folder(path: str, names: Collection[str]) -> bool:
    """`names` are those of its entries. A repository is never a cache."""
    return ".git" not in names and (TAG in names or any(path.endswith(f"/{folder}") for folder in _FOLDERS))


def is_cache_file(path: str) -> bool:
    return path.endswith(_ENDINGS)
