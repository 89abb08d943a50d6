"""Lets a loop skip its reads while nothing can have changed, so that an idle server costs next to nothing."""

from datetime import datetime, timedelta

from orchestra.actions.context import Actions

# It looks this often in any case, which also retries whatever failed without a commit.
_LONGEST = timedelta(seconds=10)


class Lull:
    """Any commit on any node ends it."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._rung = actions.bell.times_rung
        self._since = self._until = actions.clock()

    def is_over(self) -> bool:
        """Ask before looking. It stays over until `begin` is called."""
        now, rung = self._actions.clock(), self._actions.bell.times_rung
        if rung == self._rung and self._since <= now < self._until:
            return False
        self._rung, self._since, self._until = rung, now, now
        return True

    def begin(self, *due: datetime | None) -> None:
        """After a look. It lasts until the first of these times, which may have passed already."""
        self._until = min([self._since + _LONGEST, *filter(None, due)])
