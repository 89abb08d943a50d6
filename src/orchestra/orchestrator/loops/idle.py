"""Lets a loop skip its reads while nothing can have changed, so that an idle server costs next to nothing."""

from datetime import datetime, timedelta

from orchestra.actions.context import Actions

# It looks this often in any case, which also retries whatever failed without a commit.
_LONGEST = timedelta(seconds=10)


class IdlePeriod:
    """Any commit on any node ends it."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._notified = actions.notifier.times_notified
        self._since = self._until = actions.clock()

    def is_over(self) -> bool:
        """Ask before looking. It stays over until `begin` is called."""
        now, notified = self._actions.clock(), self._actions.notifier.times_notified
        if notified == self._notified and self._since <= now < self._until:
            return False
        self._notified, self._since, self._until = notified, now, now
        return True

    def begin(self, *due: datetime | None) -> None:
        """After a look. It lasts until the first of these times, which may have passed already."""
        self._until = min([self._since + _LONGEST, *filter(None, due)])
