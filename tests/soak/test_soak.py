"""The soak's judges are shown what they must not pass, and the soak itself runs briefly."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from orchestra.host import generation_folders
from soak.__main__ import obstacle
from soak.clients import Record
from soak.gauges import Gauges
from soak.verdict import Channel, findings
from support import postgres

ROOT = Path(__file__).parents[2]
# It runs each line that it is given, and says when it has.
OBEDIENT = "import sys, threading\nkept = []\nfor line in sys.stdin: exec(line); print(flush=True)"


@pytest.mark.thorough
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_short_soak_loses_nothing(database, tmp_path):
    if problem := obstacle() or (database == "postgresql" and not postgres.programs() and "there is no PostgreSQL"):
        pytest.skip(problem)
    arguments = ["--seed", "1", "--faults", "12", "--database", database, "--logs", tmp_path]
    done = subprocess.run(
        [sys.executable, "-m", "soak", *arguments], cwd=ROOT / "tests", capture_output=True, text=True
    )
    assert (done.returncode, "Faults: 12 " in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("step", "rising"),
    [
        ("kept = [open('/dev/null'), b'x' * 2**10]", []),
        ("kept.append(b'x' * 2**21)", ["MiB"]),
        ("kept += [open('/dev/null') for _ in range(2)]", ["descriptors"]),
        ("[threading.Thread(target=threading.Event().wait, daemon=True).start() for _ in range(2)]", ["threads"]),
        ("kept += [open(f'{len(kept)}-{each}.tmp', 'w').close() for each in range(3)]", ["files"]),
        ("import os; kept.append(os.makedirs(f'runners/room/agent/{len(kept)}'))", ["generation folders"]),
    ],
)
def test_the_gauges_see_each_kind_of_leak(step, rising, tmp_path, monkeypatch):
    monkeypatch.setattr(generation_folders, "KEEP_PER_AGENT", 2)
    gauges, pipes = Gauges(), dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-S", "-c", OBEDIENT], cwd=tmp_path, text=True, **pipes) as child:
        for _ in range(21):
            print(step, file=child.stdin, flush=True)
            assert child.stdout.readline()
            gauges.read_process("child", psutil.Process(child.pid))
            gauges.read_folder(tmp_path)
    assert [trend.unit for trend in gauges.trends() if not trend.is_flat] == rising


def message(number, author, text):
    kind, turn = ("human", None) if author == "ada" else ("agent", number)
    return {"id": number, "seq": number, "author": author, "author_kind": kind, "text": text, "turn_id": turn}


@pytest.fixture
def sound():
    """One request in each model's channel, and one stop."""
    asked, ordered = (
        message(number, "ada", f"request-{number}") | {"client_id": f"request-{number}"} for number in (1, 2)
    )
    boundary = {"kind": "agent.turn_complete", "turn_id": 9}
    said = [message(4, "builder", "REQUEST-2 JOB-7. report-5"), message(5, "secretary", "REQUEST-2 REPORT-5")]
    channels = {
        "ask": Channel([asked, message(3, "echo", "REQUEST-1")], [{"id": 9, "state": "aborted"}], [], [], [boundary]),
        "office": Channel([ordered, *said], [], [], [{"id": 7, "exit_code": 0, "command": "echo request-2"}], []),
    }
    record = Record(
        {"ask": [asked], "office": [ordered]}, {"ask": [9], "office": []}, {"ask": [boundary]}, ["request-2"]
    )
    return record, channels, ["request-2"]


@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda _, channels, __: channels["ask"].messages.pop(0), "message (1, 1, 'request-1') was lost"),
        (
            lambda _, channels, __: channels["ask"].messages.append(message(8, "ada", "request-1")),
            "should not be there",
        ),
        (lambda _, channels, __: channels["ask"].messages.pop(), "the model's hearing of request-1 was lost"),
        (lambda _, channels, __: channels["ask"].turns[0].update(state="completed"), "was stopped, and came back"),
        (lambda _, channels, __: channels["office"].turns.append({"id": 6, "state": "failed"}), "turn 6 was lost"),
        (lambda _, channels, __: channels["office"].messages.append(message(8, "secretary", "REPORT-5")), "2 times"),
        (lambda _, channels, __: channels["office"].messages.append(message(8, "builder", "JOB-7")), "job-7 came 2"),
        (lambda record, _, __: record.streamed["ask"].clear(), "its event stream gave other events"),
        (lambda record, _, __: record.on_page.append("report-5"), "on a member's page, report-5 should not be there"),
        (lambda _, __, runs: runs.append("request-2"), "the job for request-2 ran 2 times"),
        (lambda _, __, runs: runs.clear(), "is said to have run, and did not"),
    ],
)
def test_the_verdict_finds_each_loss_and_double(sound, spoil, finding):
    assert list(findings(*sound)) == []
    spoil(*sound)
    [found] = findings(*sound)
    assert finding in found
