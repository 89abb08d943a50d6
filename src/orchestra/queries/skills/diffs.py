"""Works out how two states of a skill differ, file by file."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestra.core.skills import limits
from orchestra.core.skills.skill_md import SKILL_MD
from orchestra.core.text.diffs import differences
from orchestra.queries.skills.versions import file_of, skill_md_of, stored_file
from orchestra.schemas.skills import FileDiff
from orchestra.store.rows import Reader
from orchestra.store.tables import SkillVersion
from orchestra.store.tables.skills import StoredFile

# The most text that is compared for one page. An import may bring megabytes of it.
_COMPARED_BYTES = 8 * limits.BODY_CHARS


@dataclass(frozen=True)
class _Folder:
    files: dict[str, StoredFile]
    read: Callable[[str], bytes]

    def size(self, path: str) -> int:
        return self.files[path]["size"] if path in self.files else 0

    def text(self, path: str) -> str | None:
        return text_of(self.read(path)) if path in self.files else ""


def changes_in(db: Reader, version: SkillVersion) -> list[FileDiff] | None:
    """Returns what a version changed, or None if it is the skill's first."""
    if (previous := db.first(SkillVersion, name=version.name, number=version.number - 1)) is None:
        return None
    old, new, room = _folder(db, previous), _folder(db, version), _COMPARED_BYTES
    diffs = []
    for path in dict.fromkeys([*new.files, *old.files]):
        if old.files.get(path) == new.files.get(path):
            continue
        before = after = None
        if (size := old.size(path) + new.size(path)) <= room:
            before, after, room = old.text(path), new.text(path), room - size
        diffs.append(
            FileDiff(
                path=path,
                change="added" if path not in old.files else "changed" if path in new.files else "deleted",
                hunks=None if before is None or after is None else hunks(before, after),
                executable=path in new.files and new.files[path]["executable"],
            )
        )
    return diffs


def hunks(before: str, after: str) -> str:
    """Returns a unified diff's hunks, in which an empty text has no line."""
    if before and after:
        return differences(before, after)
    sign = "-" if before else "+"
    return "\n".join(sign + line for line in (before or after).removesuffix("\n").split("\n")) * bool(before or after)


def text_of(data: bytes) -> str | None:
    """Returns a file's exact text, or None if it is not UTF-8 text."""
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def _folder(db: Reader, version: SkillVersion) -> _Folder:
    main = stored_file(skill_md_of(version).encode(), executable=False)
    return _Folder({SKILL_MD: main, **version.files}, lambda path: file_of(db, version, path))
