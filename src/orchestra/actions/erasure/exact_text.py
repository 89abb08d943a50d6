"""Erases one exact text from all that a channel and its tasks hold."""

from orchestra.actions.act import Act
from orchestra.actions.audit import audit
from orchestra.actions.erasure.starting import all_locked, queue_removal
from orchestra.core.access import Caller
from orchestra.core.removal import Removal
from orchestra.feed.access import visit
from orchestra.feed.erasure.originals import require_may_erase
from orchestra.feed.erasure.pending import with_its_tasks


def erase_text(act: Act, caller: Caller, channel: str, text: str) -> list[int]:
    """Returns the ids of the erasures that are left to do."""
    act.lock_directory()
    require_may_erase(act.db, at := visit(act.db, caller, channel), text)
    audit(act, caller.handle, "text.erased", channel=at.channel.name, characters=len(text))
    removal = Removal([text], by_a_manager=at.manages)
    with all_locked(act, [each.id for each in with_its_tasks(act.db, at.channel)]) as rooms:
        return [
            each for room in rooms.values() for each in queue_removal(room, caller.handle, removal, "text was erased")
        ]
