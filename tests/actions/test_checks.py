import pytest
from pydantic import ValidationError

from orchestra.actions import projects
from orchestra.actions.hosts import connections
from orchestra.actions.tools import tool_calls
from orchestra.core.errors import Forbidden
from orchestra.orchestrator.link.orders import read_orders
from orchestra.protocol.checks import CheckResult, SecretsQuery
from orchestra.protocol.rpc import RpcError
from orchestra.protocol.tool_calls import AskReport, Permission, Publication
from orchestra.queries.projects import project_view
from orchestra.queries.secret_variables import secret_variables
from orchestra.schemas.projects import ProjectSpec
from support.action_harness import ADA, BOB, HOST

CHECKS = {"tests": "make test"}


def spec(checks):
    return ProjectSpec(name="app", source="https://example.com/app.git", base="main", checks=checks)


def at_work(harness, checks=CHECKS):
    harness.do(projects.save_project, ADA, spec(checks), None)
    harness.agent("a", permissions=["publish"], approvals="auto", allow=["*"])
    harness.open("a", "b", made="a", projects=["app"]).say("@a @b go")


def test_only_admins_see_and_set_checks(harness):
    with pytest.raises(Forbidden):
        harness.do(projects.save_project, BOB, spec(CHECKS), None)
    project = harness.do(projects.save_project, ADA, spec({" unit  tests": "make\r\nmake test\r\n"}), None)
    assert project_view(project, ADA).checks == {"unit tests": "make\nmake test"}
    assert project_view(project, BOB).checks is None


@pytest.mark.parametrize("checks", [{"a": " "}, {" ": "make"}, {"a": "make", "a ": "make"}, {"a\0": "make"}, ["make"]])
def test_a_check_needs_a_name_of_its_own_and_a_command(checks):
    with pytest.raises(ValidationError, match="checks"):
        spec(checks)


@pytest.mark.parametrize(("codes", "needs_human"), [([0], False), ([1], True), ([None], True), ([], True)])
def test_a_failed_or_missing_check_goes_to_a_human_whatever_the_rules_say(harness, codes, needs_human):
    at_work(harness)
    results = [CheckResult(name="tests", commit="a" * 40, passed=it == 0, exit_code=it, output="") for it in codes]
    texts = dict.fromkeys(["destination", "commits_heading", "files_heading", "title", "body"], "x")
    parts = Publication(project="app", commits=[], files=[], warnings=[], checks=results, **texts)
    request = Permission(effect="publish", tool="Publish", action=parts.text, publication=parts)
    ask = AskReport(**harness.about(harness.turn("a")), call_id="p", request=request)
    answer = harness.do(tool_calls.report_ask, HOST, ask)
    assert (answer.card is not None, answer.accepted) == (needs_human, not needs_human)


@pytest.mark.parametrize("checks", [CHECKS, {}])
def test_run_checks_and_reason_are_offered_only_with_checks_and_never_to_a_reader(harness, checks):
    at_work(harness, checks)
    orders = harness.actions.database.read_now(read_orders, harness.actions.vault, HOST, {}, None)
    publisher, reader = ({tool.name: tool for tool in each.start_generation.tools} for each in orders)
    assert ("run_checks" in publisher, "reason" in publisher["publish"].parameters["properties"]) == (bool(checks),) * 2
    assert "run_checks" not in reader and "no tool" in harness.call("b", "run_checks", project="app").text


def test_words_in_which_the_server_masked_a_secret_are_not_published(harness):
    at_work(harness)
    assert "the body holds a secret" in harness.call("a", "publish", project="app", title="A", body="[redacted]").text


def test_a_host_is_told_the_secret_variables_of_its_own_pool_only(harness):
    harness.do(connections.host_arrived, "box", "one", "boot", ())
    at_work(harness)
    harness.agent("coder", runner={"kind": "acp", "preset": "claude", "pass_env": ["NPM_TOKEN"]})
    harness.agent("near", runner={"kind": "model", "model": "openai:m", "api_key_env": "NEAR_KEY"})
    harness.agent("far", runner={"kind": "model", "model": "openai:m", "api_key_env": "FAR_KEY"}, host="box")
    query, database = SecretsQuery(generation=harness.turn("a").generation_id), harness.actions.database
    told = database.read_now(secret_variables, HOST, query)
    assert (told.keys, told.passed) == (["NEAR_KEY"], ["NPM_TOKEN"])
    with pytest.raises(RpcError):
        database.read_now(secret_variables, "box/one", query)
