"""The rules for a skill's files: which paths they may have, and how `read_skill` shows them."""

from collections.abc import Collection, Iterable, Mapping

from orchestra.core.names import did_you_mean
from orchestra.core.skills import limits
from orchestra.core.skills.skill_md import SKILL_MD, decoded

# Where a sandboxed program finds the stored skills, and the variable that says so on any host.
FOLDER = "/skills"
VARIABLE = "ORCHESTRA_SKILLS"

_CLUTTER = frozenset({"__pycache__", "node_modules", "Thumbs.db", "desktop.ini"})
_LISTED = 100


def is_skill_md(path: str) -> bool:
    return path.lower() == SKILL_MD.lower()


def is_left_out(name: str) -> bool:
    """Whether a file or folder is no part of its skill. A hidden one, such as `.env`, may hold a secret."""
    return name.startswith(".") or name in _CLUTTER


def check_path(path: str) -> str:
    """Returns the path of one of a skill's other files, or raises `ValueError`."""
    if is_skill_md(path.partition("/")[0]):
        raise ValueError(f"{SKILL_MD} is made from the description and the body")
    if len(path.encode(errors="replace")) > limits.PATH_CHARS:
        raise ValueError(f"a path holds at most {limits.PATH_CHARS} bytes")
    if not path.isprintable() or "\\" in path or {"", ".", ".."} & {name.strip() for name in path.split("/")}:
        raise ValueError(f"{path[:70]!r} is not a path inside the skill, such as scripts/check.sh")
    return path


def check_sizes(sizes: Mapping[str, int]) -> None:
    """Raises `ValueError` unless files of these paths and sizes can be one skill's folder."""
    if len(sizes) > limits.FILES:
        raise ValueError(f"a skill holds at most {limits.FILES} files")
    for path, size in sizes.items():
        if size > limits.FILE_BYTES:
            raise ValueError(f"{path} is larger than {limits.FILE_BYTES >> 20} MiB, the limit for one file")
        names = path.split("/")
        if both := next((it for end in range(1, len(names)) if (it := "/".join(names[:end])) in sizes), None):
            raise ValueError(f"{both} cannot be both a file and a folder")
    if sum(sizes.values()) > limits.SKILL_BYTES:
        raise ValueError(f"a skill's files hold at most {limits.SKILL_BYTES >> 20} MiB in all")


def tidy_path(typed: str, folders: Iterable[str]) -> str:
    """Reads a path as models write it: perhaps with `./`, or with one of the skill's `folders` before it."""
    path = typed.strip().removeprefix("./")
    for folder in folders:
        if f"{path}/".startswith(f"{folder}/"):
            path = path[len(folder) + 1 :]
            break
    return "" if is_skill_md(path) or path == "." else path.rstrip("/")


def no_such_file(path: str, paths: Collection[str]) -> str:
    return f"the skill has no file {path[:100]!r}{did_you_mean(path, paths)}. {listing(paths)}".strip()


def listing(paths: Collection[str]) -> str:
    if not paths:
        return ""
    more = f", and {len(paths) - _LISTED} more" if len(paths) > _LISTED else ""
    return f"Its other files, which read_skill reads by path: {', '.join(sorted(paths)[:_LISTED])}{more}."


def page_of_file(data: bytes, offset: int) -> str:
    try:
        return page(decoded(data), offset)
    except ValueError:
        return f"[This file of {len(data):,} bytes is binary, or text in another encoding than UTF-8.]"


def page(text: str, offset: int) -> str:
    """Returns as much of a text from `offset` as one result holds, up to a line's end, and says how to go on."""
    if offset and offset >= len(text):
        return f"[There is nothing at that offset. It has {len(text):,} characters.]"
    if (end := offset + limits.PAGE_CHARS) >= len(text):
        return text[offset:]
    end = text.rfind("\n", offset + limits.PAGE_CHARS // 2, end) + 1 or end
    return f"{text[offset:end]}\n[{len(text) - end:,} more characters. Read on with offset {end}.]"
