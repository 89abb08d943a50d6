import asyncio
import os
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest

from orchestra.host.sandbox import bubblewrap
from orchestra.host.sandbox.detection import obstacle
from orchestra.host.sandbox.launch import Bind, Launch, NoSuchProgram
from orchestra.host.sandbox.spawn import Sandbox
from support.agent_session import Sleeper, require_sandbox
from support.fakes.fake_server import until

pytestmark = pytest.mark.anyio


def make(path, text="made by the test", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


@pytest.fixture
def sandbox(tmp_path):
    require_sandbox()
    return Sandbox.detect(tmp_path / "data")


async def run(sandbox, *command, **how):
    process = await sandbox.spawn(Launch(list(map(str, command)), sandbox.data / "home", **how))
    await process.wait()
    await process.end()
    return (await process.stdout.read() + await process.stderr.read()).decode().strip()


async def visible(agent, *paths):
    return (await agent.output("".join(f"[ -e {path} ] && echo {path}; " for path in paths) + "true")).split()


async def test_a_channel_shares_a_lasting_workspace_and_each_agent_has_its_own_home(new_agent):
    await (await new_agent()).output("touch made ~/mine /tmp/scratch")
    paths = ("made", "~/mine", "/tmp/scratch")
    assert await visible(await new_agent(), *paths) == ["made", "/home/agent/mine"]
    assert await visible(await new_agent(agent="reviewer"), *paths) == ["made"]
    assert await visible(await new_agent(channel="other"), *paths) == []


async def test_the_data_folder_the_hosts_home_and_other_files_are_not_there(agent, tmp_path):
    files = [make(tmp_path / name) for name in ("data/db", "data/workspaces/other/a", "home/.ssh/id", "elsewhere/a")]
    assert await visible(agent, *files, "/workspace/../other") == []


async def test_a_command_that_names_a_file_of_the_host_is_not_shown_it(agent, tmp_path):
    result = await agent.shell(str(make(tmp_path / "tools" / "run.sh", "#!/bin/sh\necho ran", 0o755)))
    assert "Exit code 127" in result.text


async def test_private_folders_are_covered_where_they_lie_among_the_systems(tmp_path, monkeypatch):
    require_sandbox()
    shown = tmp_path / "usr"
    monkeypatch.setattr(bubblewrap, "FOLDERS", [*bubblewrap.FOLDERS, shown])
    monkeypatch.setenv("HOME", str(shown / "home"))
    for name in ("public", "data/db", "home/.ssh/id"):
        make(shown / name)
    program = make(shown / "home/.nvm/v1/bin/list", f"#!/bin/sh\nfind {shown} -type f | sort", 0o755)
    assert (await run(Sandbox.detect(shown / "data"), program)).split() == [str(program), str(shown / "public")]


async def test_only_the_workspace_the_home_and_tmp_can_be_written(agent):
    places = "/ /usr /usr/bin /etc /home $ORCHESTRA_CONTEXT /run/orchestra/bin /tmp /workspace $HOME"
    writable = await agent.output(f"for place in {places}; do [ -w $place ] && echo $place; done")
    assert writable.split() == ["/tmp", "/workspace", "/home/agent"]


async def test_of_etc_there_is_what_the_network_needs_and_nothing_private(agent):
    needed = [path for path in ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs") if os.path.exists(path)]  # noqa: ASYNC240, PTH110
    assert await visible(agent, *needed, "/etc/shadow", "/etc/ssh", "/etc/ssl/private", "/etc/environment") == needed
    assert await agent.output("find /etc -type f ! -perm -o=r") == ""
    assert "localhost" in await agent.output("getent ahostsv4 localhost")


async def test_a_program_has_no_capability_and_sees_no_process_or_variable_of_the_hosts(agent, monkeypatch):
    monkeypatch.setenv("TEST_PRIVATE", "made-by-this-test")
    assert set((await agent.output("grep ^Cap /proc/self/status | cut -f2")).split()) == {"0" * 16}
    assert await agent.output("id -u") != "0"
    assert await agent.output("echo /proc/[0-9]*") == "/proc/1 /proc/2"
    assert "TEST_PRIVATE" not in (await agent.shell("cat /proc/[0-9]*/environ")).text


async def test_variables_reach_the_program_but_not_bubblewrap_or_a_command_line(sandbox):
    launch = Launch(["sh", "-c", 'echo "$KEY"; read _'], sandbox.data / "home", env={"KEY": "--made by $the 'test'"})
    process = await sandbox.spawn(launch)
    assert await process.stdout.readline() == b"--made by $the 'test'\n"
    [wrapper] = [child for child in psutil.Process().children() if child.name() == "bwrap"]
    assert wrapper.environ() == {}
    assert not any("made by" in " ".join(each.cmdline()) for each in (wrapper, *wrapper.children(recursive=True)))
    await process.end()


async def test_binds_may_lie_inside_the_home_and_in_etc(sandbox, tmp_path):
    binds = [Bind(make(tmp_path / "a", "one "), "/etc/tool/a"), Bind(make(tmp_path / "b", ""), "/home/agent/b", True)]
    assert "Read-only" in await run(sandbox, "sh", "-c", "cat /etc/tool/a > ~/b; : > /etc/tool/a", binds=binds)
    assert (tmp_path / "b").read_text() == "one "


async def test_a_program_under_a_version_manager_finds_its_interpreter_and_modules(sandbox, tmp_path, monkeypatch):
    prefix, modules = tmp_path / "home/.nvm/v22", tmp_path / "scratch/node_modules"
    private = [make(tmp_path / "home/.ssh/id"), make(prefix / "credentials.toml"), make(tmp_path / "scratch/.env")]
    make(prefix / "bin/fakenode", '#!/bin/sh\nexec sh "$(readlink -f "$1")"', 0o755)
    make(modules / "sibling/greeting", "hello")
    body = f'cat "$(dirname "$0")/../sibling/greeting" {" ".join(map(str, private))} 2>/dev/null'
    (tmp_path / "link").symlink_to(make(modules / "tool/cli.js", f"#!/usr/bin/env fakenode\n{body}", 0o755))
    monkeypatch.setenv("PATH", f"{prefix}/bin:{tmp_path}")
    assert await run(sandbox, "link") == "hello"


async def test_a_script_in_a_venv_finds_its_packages_and_neighbours(sandbox, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    make(next((tmp_path / "env").glob("lib/*/site-packages")) / "editable.pth", str(tmp_path / "src"))
    make(tmp_path / "src/first.py", "print(1)")
    make(tmp_path / "app/second.py", "print(2)")
    script = make(tmp_path / "app/main.py", "import first, second")
    assert await run(sandbox, tmp_path / "env/bin/python", script) == "1\n2"


async def test_a_script_in_the_hosts_home_does_not_show_the_home(sandbox, tmp_path):
    make(tmp_path / "home/.netrc")
    assert await run(sandbox, "sh", make(tmp_path / "home/tool.sh", f"ls -A {tmp_path}/home")) == "tool.sh"


async def test_an_argument_does_not_show_a_file_of_the_data_folder(sandbox):
    assert "No such file" in await run(sandbox, "cat", make(sandbox.data / "db"))


async def test_a_missing_program_is_named(sandbox):
    with pytest.raises(NoSuchProgram, match="'no-such-program'"):
        await run(sandbox, "no-such-program")


async def test_a_start_that_is_cancelled_at_any_moment_leaves_nothing(sandbox):
    sleeper = Sleeper()
    for delay in range(0, 60, 6):
        start = asyncio.create_task(sandbox.spawn(Launch(str(sleeper).split(), sandbox.data / "home")))
        await asyncio.wait([start], timeout=delay / 1000)
        start.cancel()
        await asyncio.wait([start])
        if not start.cancelled():
            await start.result().end()
    assert sleeper.living() == [] and psutil.Process().children() == []


async def test_programs_die_with_a_host_that_is_killed(sandbox):
    host = """if True:
        import asyncio, pathlib, sys
        from orchestra.host.sandbox.spawn import Launch, Sandbox
        async def main(data):
            await (await Sandbox.detect(data).spawn(Launch(sys.argv[2:], data / "home"))).wait()
        asyncio.run(main(pathlib.Path(sys.argv[1])))"""
    sleeper = Sleeper()
    with subprocess.Popen([sys.executable, "-c", host, sandbox.data, *str(sleeper).split()]) as process:  # noqa: ASYNC220
        try:
            await until(sleeper.living)
        finally:
            process.kill()
    assert await until(lambda: sleeper.living() == [])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these obstacles")
def test_each_obstacle_comes_with_its_fix(tmp_path):
    refusing = make(tmp_path / "bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: denied' >&2; exit 1", 0o755)
    assert "apt install bubblewrap" in obstacle(None)
    assert "uid map: denied). In a container" in obstacle(refusing, tmp_path)
    make(tmp_path / "kernel/apparmor_restrict_unprivileged_userns", "1\n")
    assert "AppArmor" in obstacle(refusing, tmp_path)
    assert "No such file" in obstacle(Path(tmp_path / "gone"), tmp_path)
