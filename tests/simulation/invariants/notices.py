"""A commit's notice follows it, so the node that made it can die or freeze in between."""

from simulation.invariants.promise import Invariant


class NoticesArrive(Invariant):
    """Every node hears of a commit within seconds, and of a change to the directory at once."""

    number = 2

    def notice_is_late(self, process, action, seconds):
        self.require(False, f"{process.name} has not heard of a commit of {action} after {seconds} s")
