"""A message to the tabs of 500 people, beside a bare Starlette broadcast."""

import http.client
import itertools
import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import psutil

from benchmarks.harness import Bench, Row, by_turns, cpu_seconds
from benchmarks.harness.peers import bare_starlette
from benchmarks.harness.rally import REPLIES
from benchmarks.harness.tabs import Tabs, allow_sockets, open_tabs, sign_up, socket_of_page

MOST = 1.5
MESSAGES_PER_RUN = 4
# Long enough for the unread counts that follow a message, so that neither server works during the other's turn.
SETTLE_S = 0.5

_numbers = itertools.count(1000)


def sender(stack: ExitStack, url: str, path: str, token: str, tabs: Tabs) -> Callable[[], tuple[float, float]]:
    """What posts a message, and gives the milliseconds from the request until the first socket has it, and the last."""
    connection = stack.enter_context(closing(http.client.HTTPConnection(url.removeprefix("http://"))))
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def send() -> tuple[float, float]:
        last_word = f"number{next(_numbers)}"
        body = json.dumps({"text": f"{REPLIES['ping'][6 : -len(last_word)]} and so {last_word}"[-200:]}).encode()
        began = time.perf_counter()
        connection.request("POST", path, body, headers)
        first = tabs.until_any_has_something()
        done = tabs.until_each_has(last_word)
        answer = connection.getresponse()
        assert answer.status == 201, answer.read()
        answer.read()
        tabs.idle(SETTLE_S)
        return (first - began) * 1000, (done - began) * 1000

    return send


def measure(bench: Bench) -> Iterator[Row]:
    count, messages = bench.size(500, least=5), bench.runs * MESSAGES_PER_RUN
    allow_sockets(2 * count)
    with bench.site() as site, ExitStack() as stack:
        with site.actions() as actions:
            sessions = actions.run_from_command(sign_up, count)
        server = stack.enter_context(site.serve("--no-host"))
        server.post("/channels", name="everyone", agents=[], members=list(sessions))
        address = socket_of_page(server.url, "everyone", sessions["person0"])
        ours = stack.enter_context(open_tabs([(address, each) for each in sessions.values()], '"channels"'))
        url, peer = stack.enter_context(bare_starlette(bench))
        theirs = stack.enter_context(open_tabs([(f"ws{url.removeprefix('http')}/live", "")] * count, "ready"))
        rivals = (
            sender(stack, server.url, "/api/v1/channels/everyone/messages", site.token, ours),
            sender(stack, url, "/messages", "", theirs),
        )
        by_turns(1, *rivals)
        processes: list[psutil.Process] = [server.process, peer]
        before = list(map(cpu_seconds, processes))
        times = by_turns(messages, *rivals)
        (first, ms), (bare_first, bare) = (map(statistics.median, zip(*each, strict=True)) for each in times)
        cpu = [(cpu_seconds(each) - used) * 1000 / messages for each, used in zip(processes, before, strict=True)]
    yield Row(
        f"A message to {count:,} open sockets",
        f"{ms:.1f} ms, {ms / bare:.2f}×",
        f"bare Starlette {bare:.1f} ms",
        f"at most {MOST}×",
        ms <= MOST * bare,
    )
    yield Row("Of that, until the first socket has it", f"{first:.1f} ms", f"bare Starlette {bare_first:.1f} ms")
    yield Row(
        "Its processor time, with everyone's new unread count", f"{cpu[0]:.0f} ms", f"bare Starlette {cpu[1]:.0f} ms"
    )
