"""Lets a loop skip its reads while nothing can have changed, so that an idle server costs next to nothing."""

from datetime import datetime, timedelta

from orchestra.actions.context import Actions

# A loop reads at least this often, which also retries whatever failed without a commit.
_LONGEST = timedelta(seconds=10)


class IdlePeriod:
    """A period in which a loop need not read the database. Any commit on any node ends it."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._notified = actions.notifier.times_notified
        self._since = self._until = actions.clock()

    def is_over(self) -> bool:
        """Returns whether the loop must read again. Call it before reading. It stays true until `begin` is called."""
        now, notified = self._actions.clock(), self._actions.notifier.times_notified
        if notified == self._notified and self._since <= now < self._until:
            return False
        self._notified, self._since, self._until = notified, now, now
        return True

    def begin(self, *due: datetime | None) -> None:
        """Starts an idle period after a read. It lasts at most until the earliest `due` time, which may have passed."""
        self._until = min([self._since + _LONGEST, *filter(None, due)])
