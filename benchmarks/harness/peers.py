"""Runs LangGraph, in an environment of its own."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from benchmarks.harness.bench import Bench
from benchmarks.harness.rally import REPLIES

PEERS = Path(__file__).resolve().parent.parent / "peers"
PINS = ("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2")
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


@cache
def _python(environment: Path) -> Path:
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    if subprocess.run([python, "-I", "-c", _HAS_THEM, *PINS], stderr=subprocess.DEVNULL).returncode:
        print(f"  Installing {' and '.join(PINS)} in {environment}", file=sys.stderr)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", *PINS]
        subprocess.run([str(python), *install], check=True, stdout=sys.stderr)
    return python
