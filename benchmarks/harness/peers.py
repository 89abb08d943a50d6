"""Runs the peers: LangGraph in an environment of its own, and a bare Starlette in Orchestra's."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import psutil

from benchmarks.harness.bench import Bench
from benchmarks.harness.rally import REPLIES
from benchmarks.harness.site import listening

PEERS = Path(__file__).resolve().parent.parent / "peers"
PINS = ("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2")
_WHICH_PYTHON = "import sys; print(sys.base_prefix)"
_HAS_THEM = """
import sys
from importlib.metadata import version
sys.exit(any(version(name) != wanted for name, wanted in (pin.split("==") for pin in sys.argv[1:])))
"""


@dataclass(frozen=True)
class PeerRun:
    """Each is for one hand-off."""

    ms: float
    cpu_ms: float
    stored_bytes: float


def langgraph(bench: Bench, state: Literal["default", "delta"], hand_offs: int) -> PeerRun:
    with TemporaryDirectory(dir=bench.folder) as folder:
        arguments = [state, str(hand_offs), f"{folder}/checkpoints.db", json.dumps(REPLIES)]
        command = [str(_python(bench.peers)), "-I", str(PEERS / "langgraph_rally.py"), *arguments]
        return PeerRun(**json.loads(subprocess.check_output(command, env={"LANGSMITH_TRACING": "false"})))


@contextmanager
def bare_starlette(bench: Bench) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-P", str(PEERS / "starlette_broadcast.py")]
    with listening(command, {}, bench.folder / "starlette.log") as (url, process, _):
        yield url, process


@cache
def _python(environment: Path) -> Path:
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    # Builds of one version of Python differ in speed.
    if subprocess.check_output([python, "-I", "-c", _WHICH_PYTHON], text=True).strip() != sys.base_prefix:
        raise RuntimeError(f"{environment} was made from another Python than Orchestra's; remove it, or name another")
    if subprocess.run([python, "-I", "-c", _HAS_THEM, *PINS], stderr=subprocess.DEVNULL).returncode:
        print(f"  Installing {' and '.join(PINS)} in {environment}", file=sys.stderr)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", *PINS]
        subprocess.run([str(python), *install], check=True, stdout=sys.stderr)
    return python
