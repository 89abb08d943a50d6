"""What tells a database that was put back to a backup from the one that hosts knew."""

from collections.abc import Collection

from orchestra.store.audit import AuditEntry
from orchestra.store.rows import Reader
from orchestra.store.work import Generation

RESTORED = "installation.restored"


def restore_mark(db: Reader) -> str:
    """Empty until the first restore, and new after each. A coding agent's session must not outlast one."""
    return "".join(f"/{entry.at.timestamp()}" for entry in db.find(AuditEntry, what=RESTORED)[-1:])


def unknown_generations(db: Reader, held: Collection[int]) -> set[int]:
    """Those of a host's that began after the backup. Their ids will be given out again."""
    return set(held) - {generation.id for generation in db.find(Generation, id=tuple(held))}
