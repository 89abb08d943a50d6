"""Webhooks in crew files: their addresses, applying again, dry runs and export."""

import pytest

from orchestra.actions.crew_files import DryRun, apply_crew_file
from orchestra.actions.webhooks import incoming, incoming_changes
from orchestra.core.errors import Invalid
from orchestra.queries.crew_files.current_settings import installation_settings
from orchestra.schemas.automation import IncomingSpec
from orchestra.schemas.crew_file import read_crew_file
from orchestra.store.tables import IncomingWebhook, OutgoingWebhook
from orchestra.text.crew_files import write_crew_file
from support.action_harness import ADA, CHANNEL

ROOM = '[agents.sam]\nrunner = { kind = "script", replies = ["Hi."] }\n[channels.room]\nagents = ["sam"]\n'
IN = """\
[channels.room.incoming_webhooks.ci]
wakes = "sam"
prompt = "Find out why."
thread = true
signing_secret = "dummy-signing-secret"
when = { workflow_run.conclusion = ["failure", "timed_out"], "Data.Kind" = "Red" }
"""
OUT = '[channels.room.outgoing_webhooks.pager]\nurl = "https://pager.example.com/dummy-path"\nevents = ["approval"]\n'
CREW = ROOM + IN + OUT
UNCHANGED = ["incoming_webhook room/ci: unchanged", "outgoing_webhook room/pager: unchanged"]
SECRET = "dummy-" + "a" * 32


def apply(harness, text=CREW, **options):
    """Returns the report's lines after those of the agent and the channel."""
    try:
        return harness.do(apply_crew_file, read_crew_file(text.encode(), variables={"HOOK": SECRET}), **options)[2:]
    except DryRun as run:
        return run.lines[2:]


def exported(harness):
    return write_crew_file(harness.actions.database.read_now(installation_settings, harness.actions.vault))


def test_the_address_is_shown_once_and_outlasts_changes_to_the_file(harness):
    secret = apply(harness)[1].rpartition("/api/v1/hooks/")[2]
    [row] = harness.rows(IncomingWebhook)
    assert row.when == {"workflow_run.conclusion": ["failure", "timed_out"], "Data.Kind": "Red"}
    assert apply(harness) == UNCHANGED
    assert secret not in str(apply(harness, ROOM + IN.partition("prompt")[0], force=True))
    [row] = harness.rows(IncomingWebhook)
    assert (row.when, row.prompt, row.thread, row.sealed_signing_secret) == ({}, "", False, None)
    assert harness.do(incoming.receive, secret, "Red").woke == ["sam"]


def test_an_export_has_no_secret_and_applying_it_changes_nothing(harness):
    secret = apply(harness)[1].rpartition("/")[2]
    text = exported(harness)
    assert "timed_out" in text and "Find out why." in text
    assert not any(word in text for word in ("dummy", "whsec_", secret))
    assert apply(harness, text) == UNCHANGED
    assert harness.do(incoming.receive, secret, "Red").thread


def test_an_export_that_is_applied_elsewhere_says_which_secrets_it_lacks(harness):
    apply(harness)
    report = "\n".join(apply(harness, exported(harness).replace("channels.room", "channels.copy")))
    assert "/api/v1/hooks/orc_hook_" in report and "signing_secret" in report
    assert "outgoing_webhook copy/pager: not created" in report


def test_a_dry_run_shows_changes_but_no_address_and_makes_nothing(harness):
    report = "\n".join(apply(harness, dry_run=True))
    assert "incoming_webhook room/ci" in report and not any(word in report for word in ("orc_hook", "whsec_", "dummy"))
    assert harness.rows(IncomingWebhook) == harness.rows(OutgoingWebhook) == []
    apply(harness)
    assert "cancelled" in "\n".join(apply(harness, CREW.replace("timed_out", "cancelled"), dry_run=True))
    assert apply(harness) == UNCHANGED


def test_a_file_may_choose_the_secret_which_stays_when_the_file_no_longer_does(harness):
    chosen = ROOM + IN + 'secret = "${HOOK}"\n'
    assert SECRET not in str(apply(harness, chosen))
    assert apply(harness, chosen) == UNCHANGED[:1]
    apply(harness, ROOM + IN)
    assert harness.do(incoming.receive, SECRET, "Red").woke == ["sam"]


def test_a_secret_that_was_replaced_in_the_page_does_not_come_back(harness):
    apply(harness, chosen := ROOM + IN + 'secret = "${HOOK}"\n')
    new = harness.do(incoming.replace_incoming_secret, ADA, CHANNEL, "ci")[1]
    apply(harness, chosen)
    assert harness.do(incoming.receive, new, "Red").woke == ["sam"]


def test_leaving_one_out_deletes_it_unless_it_was_made_or_changed_elsewhere(harness):
    apply(harness)
    harness.do(incoming.create_incoming, ADA, CHANNEL, IncomingSpec(name="mine"))
    harness.do(incoming_changes.update_incoming, ADA, CHANNEL, "ci", {"prompt": "Ours."})
    assert "room/ci: not deleted" in str(apply(harness, ROOM)) and harness.rows(OutgoingWebhook) == []
    apply(harness, ROOM, force=True)
    assert [row.name for row in harness.rows(IncomingWebhook)] == ["mine"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (IN.replace("incoming_webhooks", "webhooks"), "write incoming_webhooks"),
        (IN.replace("prompt", "promt"), "incoming_webhooks.ci.promt: .*did you mean 'prompt'"),
        (IN.replace('"sam"', '"kim"'), "incoming_webhooks.ci.*kim"),
        (IN + 'secret = "short"', "openssl rand"),
        (IN + 'secret = "${UNSET}"', "incoming_webhooks.ci.secret: .*UNSET"),
    ],
)
def test_a_mistake_is_named_with_its_place(harness, text, cause):
    with pytest.raises(Invalid, match=cause):
        apply(harness, ROOM + text)
