"""Reads the folder that a crew file's `[skills.NAME]` table names. Only the command line does so, never the server."""

import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestra.core.skills import limits, skill_md
from orchestra.core.skills.files import check_path, check_sizes, is_left_out, is_skill_md
from orchestra.core.skills.skill_md import SKILL_MD
from orchestra.schemas.skills import SkillFile


def read_skill_folder(beside: Path, typed: str) -> dict[str, Any]:
    """Returns the fields of the skill at a path, which is relative to the folder `beside`. Raises `ValueError`."""
    try:
        folder = beside / Path(typed.strip().replace("\\", "/")).expanduser()
        folder = (folder.parent if is_skill_md(folder.name) else folder).resolve()
        if not folder.is_dir():
            raise ValueError(f"there is no folder {folder}")
        return _fields(folder)
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None
    except RuntimeError as error:
        raise ValueError(f"cannot follow it: {error}") from None


def _fields(folder: Path) -> dict[str, Any]:
    mains = sorted(each.name for each in folder.iterdir() if is_skill_md(each.name) and not each.is_dir())
    if len(mains) != 1:
        raise ValueError(f"{folder} has {' and '.join(mains) + '; keep one' if mains else f'no {SKILL_MD}'}")
    [main] = mains
    found: dict[str, Path] = {}
    for count, (path, file) in enumerate(_entries(folder, "", [folder])):
        if count > 10 * limits.FILES or len(found) > limits.FILES + 1:
            raise ValueError(f"a skill holds at most {limits.FILES} files")
        if file:
            found[path if path == main else check_path(path)] = file
    check_sizes({path: file.stat().st_size for path, file in found.items() if path != main})
    try:
        if found[main].stat().st_size > limits.FILE_BYTES:
            raise ValueError(f"must have at most {limits.BODY_CHARS:,} characters")
        parsed = skill_md.parse(skill_md.decoded(found.pop(main).read_bytes()))
    except ValueError as error:
        raise ValueError(f"{folder / main} {error}") from None
    files = {
        path: SkillFile.of(file.read_bytes(), executable=bool(file.stat().st_mode & stat.S_IXUSR))
        for path, file in found.items()
    }
    return {"description": parsed.description, "body": parsed.body, "front_matter": parsed.front_matter, "files": files}


def _entries(folder: Path, prefix: str, above: list[Path]) -> Iterator[tuple[str, Path | None]]:
    """Yields each path below a folder, with the file that it leads to. `above` begins with the skill's folder."""
    for entry in sorted(folder.iterdir()):
        if is_left_out(entry.name):
            continue
        path, target = prefix + entry.name, entry.resolve()
        if not target.is_relative_to(above[0]):
            raise ValueError(f"{path} is a link that leads out of the skill's folder")
        if any(map(is_left_out, target.relative_to(above[0]).parts)):
            raise ValueError(f"{path} is a link to a hidden file, which is no part of a skill")
        if target in above:
            raise ValueError(f"{path} is a link to a folder that holds it")
        if target.is_dir():
            yield path, None
            yield from _entries(target, f"{check_path(path)}/", [*above, target])
        elif target.is_file():
            yield path, target
        else:
            raise ValueError(f"{path} is neither a file nor a folder, or is a broken link")
