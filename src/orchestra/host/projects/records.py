"""Stores the host's record of each folder that it has checked out. Agents cannot write these records."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.state_files import read_model, write_whole

REMEMBERED_TIPS = 200


class CheckoutRecord(BaseModel):
    # A random id for each clone. A worktree has the id of the clone that it belongs to.
    clone: str
    # The address and the branch that it was last fetched from.
    source: str = ""
    base: str = ""
    # That branch's newest commit at the time.
    base_tip: str = ""
    # Commits that were seen on the remote. A checkout's own origin/ branches prove nothing.
    remote_tips: list[str] = []
    published: str | None = None
    # The commit that `project_fetch` last brought for each other ref.
    fetched_refs: dict[str, str] = {}
    # Pushed commits that were squashed or rebased into the base, each with the base's tip when that was found.
    merged: dict[str, str] = {}
    # The tips of the channel's branch that were replaced for that reason, each with its replacement.
    rebuilt: dict[str, str] = {}
    # The submodules and LFS files of the fetched tips in words (None until examined), and what the channel was told.
    missing: str | None = None
    missing_noted: str = ""
    # The digest of the `setup` that last ran to its end, its output if it failed, and when it ended.
    setup: str = ""
    setup_failure: str | None = None
    setup_ended: float = 0
    # True if it came from a backup, which omits what `setup` made, and `setup` has not run since.
    is_restored: bool = False
    # True if it takes the base's objects from its channel's links to a shared pack.
    borrows: bool = False

    @property
    def on_remote(self) -> list[str]:
        return [*self.remote_tips, *self.fetched_refs.values(), *self.merged]

    def is_moved(self, source: str) -> bool:
        """Returns whether the checkout was last fetched from an address other than `source`."""
        return self.source not in ("", source)

    def saw(self, *commits: str | None) -> None:
        """Records that these commits were seen on the remote."""
        self.remote_tips = list(dict.fromkeys(filter(None, [*commits, *self.remote_tips])))[:REMEMBERED_TIPS]


def read_record(places: ChannelPaths, folder: str) -> CheckoutRecord | None:
    return read_model(places.records / f"{folder}.json", CheckoutRecord)


def write_record(places: ChannelPaths, folder: str, record: CheckoutRecord) -> None:
    write_whole(places.records / f"{folder}.json", record.model_dump_json())


@contextmanager
def amending(places: ChannelPaths, folder: str) -> Iterator[CheckoutRecord]:
    """Yields a record, and saves it afterwards. Await nothing inside, or another generation's change may be lost."""
    record = read_record(places, folder) or CheckoutRecord(clone="")
    yield record
    write_record(places, folder, record)


def folders_of(places: ChannelPaths, project: str = "") -> list[str]:
    """Returns the recorded checkouts that still exist, each clone before its worktrees."""
    names = sorted(path.stem for path in places.records.glob("*.json"))
    return [name for name in names if project in ("", name.partition("@")[0]) and places.holds_checkout(name)]
