"""The host as a process of its own."""

import asyncio
import signal
import sys
from contextlib import asynccontextmanager, suppress

import pytest

from orchestra.core.errors import Invalid
from orchestra.host import program
from orchestra.host.data_folder import RunningHost, running_host
from orchestra.protocol.turns import DELTA, GOODBYE, HELLO
from support.fakes.fake_server import TOKEN, script

pytestmark = pytest.mark.anyio

MAIN = """
import sys
from pathlib import Path
from orchestra.host.program import run
run(Path(sys.argv[1]), sys.argv[2], sys.argv[3], supervised=True)
print(sorted({"pydantic_ai", "openai", "anthropic", "sqlalchemy"} & set(sys.modules)))
"""


@asynccontextmanager
async def host_process(data, url):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", MAIN, data, url, TOKEN, stdout=pipe, stderr=pipe
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_drains_the_host_once_and_leaves_its_turns_to_be_replayed(server, tmp_path, number):
    async def signal_again(_):
        process.send_signal(number)

    server.answers[GOODBYE.name] = signal_again
    async with host_process(tmp_path, server.url) as process:
        await server.nth(HELLO)
        assert running_host(tmp_path) == RunningHost(process.pid, supervised=True)
        await server.start(script({"text": "Working on it", "wait_s": 3600}))
        await server.wake()
        await server.nth(DELTA)
        process.send_signal(number)
        heavy_imports, errors = await asyncio.wait_for(process.communicate(), 30)
    assert (process.returncode, heavy_imports.strip(), errors) == (0, b"[]", b"")
    assert (len(server.all(GOODBYE)), server.reports()) == (1, [])
    assert not (tmp_path / "runners/dev/coder/current").is_symlink()
    assert running_host(tmp_path) is None


async def test_a_killed_hosts_successor_has_its_id_and_a_new_boot_id(server, tmp_path):
    for count in (1, 2):
        async with host_process(tmp_path, server.url):
            await server.nth(HELLO, count)
        assert running_host(tmp_path) is None
    first, second = server.all(HELLO)
    assert first.host_id == second.host_id
    assert first.boot_id != second.boot_id


@pytest.mark.parametrize(("url", "token", "named"), [("nowhere", TOKEN, "address"), ("http://127.0.0.1", " ", "TOKEN")])
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, url, token, named):
    with pytest.raises(Invalid, match=named):
        program.run(tmp_path / "data", url, token)
    assert not (tmp_path / "data").exists()
