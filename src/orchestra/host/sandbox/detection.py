"""Detects whether this machine can run a sandbox, and explains the fix if it cannot."""

import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from orchestra.core.text.sizes import one_line
from orchestra.host.sandbox import bubblewrap
from orchestra.host.sandbox.launch import CannotStart, JoinedNetwork, Launch
from orchestra.host.sandbox.network_namespace import NetworkNamespace
from orchestra.host.sandbox.program_files import find_program

OPT_IN = "ORCHESTRA_ALLOW_UNSANDBOXED"
TRIAL_S = 10.0

# Each kernel setting that can deny user namespaces, the value with which it does, and the fix.
_RESTRICTIONS = [
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "Ubuntu's AppArmor restricts user namespaces: give bwrap a profile that allows `userns` (docs/sandbox.md has"
        " one), or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
    ),
    ("kernel/unprivileged_userns_clone", "0", "Run `sudo sysctl kernel.unprivileged_userns_clone=1`"),
    ("user/max_user_namespaces", "0", "Run `sudo sysctl user.max_user_namespaces=15000`"),
]


def obstacle(bwrap: Path | None, kernel_settings: Path = Path("/proc/sys")) -> str | None:
    """Returns why no sandbox can run here and how to fix that, or None if a trial sandbox ran a program."""
    if not sys.platform.startswith("linux"):
        return "The sandbox needs Linux. Run the host on a Linux machine or in a Linux virtual machine."
    if bwrap is None:
        return "bubblewrap is not installed. Install it, for example with `sudo apt install bubblewrap`."
    if find_program("nsenter") is None:
        return "nsenter is not installed. Install it, for example with `sudo apt install util-linux`."
    if (complaint := _trial(bwrap)) is None:
        return None
    fix = "In a container, allow user namespaces and mounting /proc (see docs/sandbox.md)"
    for setting, denying, way_out in reversed(_RESTRICTIONS):
        with suppress(OSError):
            if (kernel_settings / setting).read_text().strip() == denying:
                fix = way_out
    return f"bubblewrap cannot make a sandbox ({one_line(complaint)}). {fix}."


def _trial(bwrap: Path) -> str | None:
    try:
        with tempfile.TemporaryDirectory() as home, closing(NetworkNamespace()) as network:
            launch = Launch(["/bin/sh", "-c", ":"], Path(home), network=JoinedNetwork(network.enter, {}))
            command = [*network.enter, str(bwrap), *bubblewrap.options(launch, {}, [], []), "--", *launch.command]
            done = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=TRIAL_S)
    except CannotStart as error:
        return str(error)
    except (OSError, subprocess.TimeoutExpired) as error:
        return getattr(error, "strerror", None) or "it did not finish"
    return (done.stderr.decode(errors="replace") or f"exit code {done.returncode}") if done.returncode else None
