"""What a promise is told of a history."""


class Broken(Exception):
    def __init__(self, invariant, how):
        super().__init__(f"promise {invariant.number} ({invariant.__doc__.rstrip('.')}): {how}")
        self.number = invariant.number


class Invariant:
    number = 0

    def __init__(self, record, chance, store):
        self.record, self.chance, self.store = record, chance, store

    def require(self, holds, how):
        if not holds:
            raise Broken(self, how)

    def before(self, commit):
        """The record has none of the commit's events yet."""

    def on(self, event, commit):
        """The record has all events before this one."""

    def after(self, commit):
        """The record has the commit's events, but not yet a change of settings."""

    def acknowledged(self, posted, text):
        """A human has the server's answer."""

    def attempt_began(self, attempt):
        pass

    def attempt_heard(self, attempt):
        """News has reached it midway."""

    def request_began(self, attempt):
        pass

    def progress_read(self, attempt, role, text):
        """It has the result of `people_list`."""

    def command_ran(self, wake, call_id):
        pass

    def job_ran(self, run):
        pass

    def notice_is_late(self, process, action, seconds):
        """A node that was well all that time has told its listeners nothing of another's commit."""

    def stuck(self):
        """The faults ended long ago, and there is still work."""

    def at_rest(self):
        pass
