"""A commit's notice follows it, so the node that made it can die or freeze in between."""

from simulation.invariants.promise import Invariant


class NoticesArrive(Invariant):
    """Every node hears of each commit within seconds, and of a change to the directory with the commit itself."""

    number = 2

    def notice_is_late(self, process, notification, seconds):
        self.require(False, f"{process.name} has not heard of {notification[:2]}, {seconds} s after its commit")
