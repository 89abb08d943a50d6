"""Counts what is unread in a long channel: `.venv/bin/python benchmarks/unread.py [MESSAGES]`.

Every message is an unread mention. Exits 1 if the counts take over 1.5 times as long as for 100 messages.
"""

import statistics
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestra.actions.accounts import add_human
from orchestra.actions.act import Act, Actions
from orchestra.actions.attention import alert
from orchestra.actions.channels import create_channel
from orchestra.actions.entering import locked
from orchestra.core.access import OPERATOR, Caller
from orchestra.feed.inbox import inbox_of
from orchestra.feed.listing import channel_list
from orchestra.schemas.specs import ChannelSpec, HumanSpec
from orchestra.settings import Settings

READER = Caller("reader", admin=False)
MOST = 1.5


def fill(act: Act, messages: int) -> None:
    add_human(act, OPERATOR, HumanSpec(handle=READER.handle))
    with locked(act, create_channel(act, READER, ChannelSpec(name="long", agents=[])).id) as room:
        for number in range(messages):
            alert(room, "mention", [READER.handle], room.post("writer", "human", f"@reader number {number}"))


def measure(messages: int) -> float:
    with TemporaryDirectory() as data:
        actions = Actions.open(Settings(data=Path(data), database_url=None))
        with closing(actions.database) as database:
            actions.do_outside(fill, messages)
            assert [(each.unread, each.mentions) for each in database.read_now(channel_list, READER)] == [(100, 100)]
            medians = []
            for query in (channel_list, inbox_of):
                times = []
                for _ in range(200):
                    start = time.perf_counter()
                    database.read_now(query, READER)
                    times.append((time.perf_counter() - start) * 1000)
                medians.append(statistics.median(times))
    print(f"{messages:>9,} unread: counts {medians[0]:.2f} ms, inbox {medians[1]:.2f} ms")
    return medians[0]


if __name__ == "__main__":
    short, long = measure(100), measure(int(sys.argv[1]) if sys.argv[1:] else 100_000)
    print(f"Counts take {long / short:.2f} times as long; the target is at most {MOST}")
    sys.exit(long > MOST * short)
