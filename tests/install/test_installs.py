"""Orchestra as people get it, each time in an environment of its own. These tests need the package index."""

import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from support.installation import Installation

ROOT = Path(__file__).parents[2]
CREW = """
[agents.sam]
runner = { kind = "script", replies = [
    { tool = "dispatch", arguments = { agents = ["counter"], instruction = "Count them." } }, "Asked.", "Twelve.",
] }

[agents.counter]
runner = { kind = "script", replies = ["There are 12."] }

[channels.room]
mode = "secretary"
secretary = "sam"
agents = ["sam", "counter"]
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of the files as they are now, committed or not."""
    copy = tmp_path / "a checkout"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--message=all"]):
        run(*git, *step, cwd=copy, env={"PATH": os.environ["PATH"]})
    return copy


def do_the_main_job(orchestra):
    page = httpx2.get(orchestra.setup_link, trust_env=False)
    stylesheet = page.text.partition('rel="stylesheet" href="')[2].partition('"')[0]
    assert httpx2.get(orchestra.url + stylesheet, trust_env=False).headers["Content-Type"].startswith("text/css")
    orchestra.run("user", "add", "ada", "--admin").check_returncode()
    (orchestra.folder / "crew.toml").write_text(CREW)
    orchestra.run("apply", "crew.toml").check_returncode()
    token = orchestra.run("token", "create", "ada").stdout.strip()
    sent = orchestra.run("send", "room", "How many?", "--wait", ORCHESTRA_URL=orchestra.url, ORCHESTRA_TOKEN=token)
    assert (sent.stdout, sent.stderr) == ("sam: Asked.\nsam: Twelve.\n", "")
    assert orchestra.stop() == 0


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.thorough)])
def test_an_install_does_the_main_job_with_no_checkout(checkout, tmp_path, source):
    wanted = f"git+{checkout.as_uri()}"
    if source == "wheel":
        # By way of the source distribution, so that has to be whole too.
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", checkout)
        [wanted] = (tmp_path / "dist").glob("*.whl")
    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wanted)
    shutil.rmtree(checkout)
    # The dependencies are borrowed, which saves minutes. The next test installs them afresh.
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import orchestra; print(orchestra.__file__)").startswith(str(packages))
    with closing(Installation(tmp_path, [tmp_path / "env/bin/orchestra"])) as orchestra:
        do_the_main_job(orchestra.start())


@pytest.mark.thorough
def test_the_run_script_serves_a_fresh_clone_and_installs_only_once(checkout, tmp_path):
    run(checkout / "scripts/prepare", env=os.environ | {"PYTHON": sys.executable})
    with closing(Installation(tmp_path, [checkout / ".venv/bin/orchestra"])) as orchestra:
        orchestra.start(through=[checkout / "scripts/run"])
        assert "Installing" not in orchestra.log
        do_the_main_job(orchestra)
