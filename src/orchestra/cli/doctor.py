"""The `orchestra doctor` command, which reports what a host started from this shell could run."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from orchestra.git.errors import GitFailed
from orchestra.git.run import find_git
from orchestra.host.sandbox.detection import OPT_IN
from orchestra.host.sandbox.program_files import find_program
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.runners import PRESET_NAMES, PRESETS, PROVIDERS
from orchestra.settings import load_settings


def examine(data: Path | None) -> bool:
    """Prints what this machine has and lacks. Returns False if a host would refuse to run any program."""
    sandbox = Sandbox.detect(load_settings(data).data)
    findings = [("Sandbox", _sandbox(sandbox)), ("Git", _git()), ("Node.js", _node()), *_coding_agents(), *_keys()]
    width = max(len(subject) for subject, _ in findings)
    for subject, finding in findings:
        print(f"{subject:{width}}  {finding}")
    return sandbox.state != "missing"


def _sandbox(sandbox: Sandbox) -> str:
    if sandbox.state == "on":
        return f"works ({sandbox.bwrap})"
    if sandbox.state == "off":
        return f"none, and {OPT_IN}=1 lets agents' programs do all that this user can. {sandbox.problem}"
    return f"none, so commands and coding agents are refused. {sandbox.problem} To accept the risk, set {OPT_IN}=1."


def _git() -> str:
    try:
        path, version = find_git()
    except GitFailed as failure:
        return f"{failure}. Projects need it"
    return f"{version} ({path})"


def _node() -> str:
    if (node := find_program("node")) is None:
        return "missing. The coding agents need it: install Node.js 22 or later"
    try:
        command = [str(node), "--version"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return f"does not run ({node})"
    version = done.stdout.decode(errors="replace").strip()
    is_old = (major := re.match(r"v(\d+)", version)) and int(major[1]) < 22
    return f"{version} ({node})" + (". The coding agents want Node.js 22 or later" if is_old else "")


def _coding_agents() -> Iterator[tuple[str, str]]:
    for preset, name in PRESET_NAMES.items():
        found = find_program(PRESETS[preset].program)
        yield name, f"found ({found})" if found else f"missing. Install it with `{PRESETS[preset].install}`"


def _keys() -> Iterator[tuple[str, str]]:
    for variable in filter(None, PROVIDERS.values()):
        yield variable, "set" if os.environ.get(variable, "").strip() else "not set"
