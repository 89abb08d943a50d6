"""`orchestra doctor`: what a host that is started from this shell can run."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from orchestra.git.failures import GitFailed
from orchestra.git.running import find_git
from orchestra.host.sandbox.detection import OPT_IN
from orchestra.host.sandbox.installations import find_program
from orchestra.host.sandbox.starting import Sandbox
from orchestra.protocol.presets import PRESETS
from orchestra.protocol.runners import PRESET_NAMES, PROVIDERS
from orchestra.settings import load_settings


def examine(data: Path | None) -> bool:
    """Prints the findings. False if the host would refuse every program."""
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
        done = subprocess.run(
            [node, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return f"does not run ({node})"
    return f"{done.stdout.decode(errors='replace').strip()} ({node})"


def _coding_agents() -> Iterator[tuple[str, str]]:
    for preset, name in PRESET_NAMES.items():
        found = find_program(PRESETS[preset].program)
        yield name, f"found ({found})" if found else f"missing. Install it with `{PRESETS[preset].install}`"


def _keys() -> Iterator[tuple[str, str]]:
    for variable in filter(None, PROVIDERS.values()):
        yield variable, "set" if os.environ.get(variable, "").strip() else "not set"
