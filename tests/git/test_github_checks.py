"""Checks, logs and annotations on GitHub, with each kind of token."""

import socket

import pytest

from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.git.forges import check_output, client
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.github import lists
from orchestra.host.projects import pull_request
from orchestra.host.tools.results import ToolFailed
from support.fakes.git_server import TOKEN
from support.project_host import BRANCH

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("github")]

SECRET = "a-secret-that-ci-printed"
LOG = (
    "##[group]Run pytest\n10%\r100%\n\x1b[31mFAILED test_login\x1b[0m\r\n##[error]Process completed with exit code 1.\n"
    "Post job cleanup.\nCleaning up orphan processes"
)
ANNOTATION = {"path": "a.py", "start_line": 7, "annotation_level": "failure", "title": "E1", "message": "No\n## name"}


@pytest.fixture
def read(github_remote):
    return lambda check="": pull_request.read(github_remote, BRANCH, check, SecretMasker([SECRET]).whole)


async def states(github):
    checks = await github.checks(await github.pull_request(1))
    assert checks.gaps == []
    return sorted((check.name, check.state) for check in checks.items)


async def test_a_failed_job_has_its_annotations_and_its_log_up_to_the_error(api, read):
    job = api.add_job("tests", "failure", LOG)
    api.annotations[job] = [ANNOTATION | {"annotation_level": "warning"}] * 25 + [ANNOTATION]
    assert "its name as `check`" in await read()
    text = await read("Tests")
    assert "## Annotations\n- failure: a.py:7: E1: No ## name\n- warning" in text and "[6 more left out.]" in text
    assert text.endswith(
        "## End of the log\n    ##[group]Run pytest\n    100%\n    FAILED test_login\n"
        "    ##[error]Process completed with exit code 1."
    )


async def test_the_store_of_logs_is_not_given_the_token(api, read):
    api.add_job("tests", "failure", LOG)
    await read("tests")
    [headers] = api.storage.headers
    assert TOKEN not in str(headers) and "Authorization" not in headers


async def test_a_long_log_keeps_its_last_whole_lines_and_no_part_of_a_secret(api, github, read):
    job = api.add_job("tests", "failure", "\n".join(f"line {n} {SECRET}" for n in range(20_000)))
    tail = await github.api.tail(f"/repos/acme/app/actions/jobs/{job}/logs")
    assert tail.startswith("2030-01-01T") and client.TAIL_BYTES - 100 < len(tail) <= client.TAIL_BYTES
    log = (await read("tests")).partition("## End of the log\n")[2]
    assert log.startswith("    […]\n    line ") and log.endswith("line 19999 [redacted]")
    assert len(log) < check_output.LOG_CHARS * 1.3
    api.add_job("tests", "failure", SECRET + "x" * (check_output.LOG_CHARS - 15))
    assert SECRET[-10:] not in await read("tests")


@pytest.mark.parametrize("fault", ["expired", "missing", "unreachable", "forbidden"])
async def test_a_log_that_cannot_be_read_costs_only_the_log(api, read, fault):
    api.annotations[api.add_job("tests", "failure", LOG)] = [ANNOTATION]
    api.storage.files.clear()
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{refusing.getsockname()[1]}/?sig=a-signature"
        upset, words = {
            "expired": ([(410, {}, {"message": "Gone"})], "HTTP 410: Gone"),
            "missing": ([], "127.0.0.1, which stores it, answered with HTTP 404"),
            "unreachable": ([(302, {"Location": nowhere}, None)], "the download failed (ConnectError)"),
            "forbidden": ([(403, {}, {"message": "No"})], "does not let the token"),
        }[fault]
        api.upsets["/logs"] += upset
        text = await read("tests")
    assert "a.py:7" in text and words in text and "a-signature" not in text


async def test_a_download_keeps_to_the_rate_limit(api, github):
    api.upsets["/logs"].append((429, {"Retry-After": "600"}, {"message": "Slow down"}))
    api.requests.clear()
    for _ in range(2):
        with pytest.raises(ForgeFailed, match="Try again in 10 min"):
            await github.api.tail("/repos/acme/app/actions/jobs/1/logs")
    assert len(api.requests) == 1


async def test_another_apps_check_and_a_status_have_no_log(api, read):
    run = {"id": 9, "name": "scan", "status": "completed", "conclusion": "failure", "app": {"slug": "scanner"}}
    api.lists["check-runs"], api.annotations[9] = [run | {"output": {"summary": "2 findings"}}], [ANNOTATION]
    api.lists["status"] = [{"context": "deploy", "state": "error", "target_url": "https://ci.example/1"}]
    text = await read("scan")
    assert "2 findings" in text and "a.py:7" in text and text.endswith("GitHub has no log of it.")
    assert await read("deploy") == "- deploy: error\n    https://ci.example/1\n\nGitHub has no log of it."
    assert not any(path.endswith("/logs") for _, path, _ in api.requests)


async def test_part_of_a_name_finds_the_failed_jobs_of_a_matrix(api, read):
    for version, conclusion in enumerate(["success", "failure", "failure"]):
        api.add_job(f"tests (3.{version})", conclusion, f"log of 3.{version}", workflow=version)
    text = await read("tests")
    assert ["log of 3.0" in text, "log of 3.1" in text, "log of 3.2" in text] == [False, True, True]
    assert "log of 3.0" in await read("tests  (3.0)")
    with pytest.raises(ToolFailed, match="has no check 'lint'"):
        await read("lint")


@pytest.mark.parametrize("lacks", [set(), {"checks"}])
async def test_a_later_run_replaces_only_those_of_its_own_workflow(api, github, lacks):
    api.lacks = lacks
    api.add_job("title", "failure")
    api.add_job("title", "success")
    api.add_job("build", "failure", workflow=2)
    api.add_job("build", "success", workflow=3)
    assert await states(github) == [("build", "failed"), ("build", "passed"), ("title", "passed")]


@pytest.mark.parametrize("lacks", [set(), {"checks"}])
async def test_a_workflow_that_fails_without_a_job_is_a_failed_check(api, github, lacks):
    api.lacks = lacks
    api.add_workflow_run("startup_failure")
    api.add_workflow_run(None, workflow=2)
    assert await states(github) == [("Workflow 1", "failed")]


async def test_a_fine_grained_token_reads_jobs_and_logs_through_actions(api, read):
    api.lacks = {"checks"}
    api.add_job("tests", "failure", LOG)
    text = await read()
    assert "- tests: failure" in text and "apps other than GitHub Actions are not listed" in text
    text = await read("tests")
    assert "FAILED test_login" in text and "The annotations could not be read" in text


async def test_check_runs_need_no_permission_for_actions(api, github):
    api.lacks = {"actions"}
    api.add_job("tests", "failure")
    assert await states(github) == [("tests", "failed")]


async def test_a_permission_that_is_added_later_is_noticed(api, read, monkeypatch):
    monkeypatch.setattr(lists, "REFUSAL_S", 0)
    api.lacks = {"statuses"}
    assert "The statuses could not be read" in await read()
    api.lacks = set()
    assert "could not be read" not in await read()
