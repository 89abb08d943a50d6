"""Reads what is still being erased."""

from collections.abc import Collection

from orchestra.store.erasures import Erasure
from orchestra.store.rows import Reader


def awaits_erasure(db: Reader, channel: str, hosts: Collection[str]) -> bool:
    """Whether a turn that started now, on one of these hosts, could still be given text that was removed."""
    return any(each.host is None or each.host in hosts for each in db.find(Erasure, channel=channel))
