"""What was released keeps working. The files beside this one were written by the releases themselves."""

import json
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa

from orchestra.actions.agents.secret_values import credentials_of
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.erasure.redaction import redact_message
from orchestra.actions.hosts import connections
from orchestra.backups.restore import restore
from orchestra.core.projects.forges import ForgeApi, forge_of
from orchestra.protocol.tool_calls import Publication
from orchestra.queries.channels.messages import typed_event
from orchestra.queries.inbox.items import items_after
from orchestra.queries.invariants import breaches
from orchestra.queries.search import search
from orchestra.schemas.crew_file import read_crew_file
from orchestra.schemas.search import Search
from orchestra.settings import Settings
from orchestra.store import engine as engines
from orchestra.store.tables import (
    Agent,
    AttachmentChunk,
    Card,
    EventRow,
    Generation,
    HistoryEntry,
    Host,
    Job,
    Message,
    OutsideSource,
    Project,
    Spending,
    Table,
)
from support.action_harness import ADA, BOB, CHANNEL, ActionHarness
from support.released import KEY, connected_to, lost_rows, rows_of, store_released

HERE = Path(__file__).parent


def test_a_released_crew_file_is_read():
    crew = read_crew_file((HERE / "crew.toml").read_bytes(), HERE)
    assert [len(each) for each in (crew.agents, crew.projects, crew.channels)] == [4, 1, 1]


def store_as_released(settings, revision):
    """Returns the rows."""
    stored = json.loads((HERE / f"database-{revision}.json").read_text())
    with connected_to(settings) as engine, engine.begin() as connection:
        engines.upgrade(connection, revision)
        for name, rows in stored.items():
            for row in rows:
                row.update({key: datetime.fromisoformat(at) for key, at in row.items() if at and is_a_time(key)})
            columns = (sa.column(key, Table.metadata.tables[name].c[key].type) for key in rows[0])
            connection.execute(sa.table(name, *columns).insert(), rows)
            if engine.name == "postgresql" and "id" in rows[0]:
                connection.execute(sa.select(sa.func.setval(f"{name}_id_seq", max(row["id"] for row in rows))))
    return stored


def as_migrated(stored):
    """Applies to released rows the few changes that migrations make on purpose."""
    for erasure in stored.get("erasures", ()):
        erasure["kind"] = erasure["kind"].replace("message", "text")
        del erasure["message_id"]
    for host in stored["hosts"]:
        host.pop("runs_jobs", None)
    for each in stored["inputs"]:
        if "riding" in each:
            each["deferred_wake"] = each.pop("riding")
    for event in stored["events"]:
        # The first release named who stopped a turn only in a note.
        if event["kind"] == "agent.turn_interrupted" and "by" not in event["fields"]:
            event["fields"] |= {"by": "ada", "reason": "stop"}
    return stored


def is_a_time(column):
    return column == "at" or column.endswith("_at")


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    return Settings(data=tmp_path, database_url=url, secret_key=KEY, preambles=tmp_path / "none")


def test_the_first_releases_database_opens_whole_and_its_work_goes_on(settings):
    stored = as_migrated(store_as_released(settings, "0001"))
    harness = ActionHarness(settings, is_peopled=True)
    harness.now = datetime(2030, 1, 1, 0, 5, tzinfo=UTC)
    with closing(harness.actions.database):
        with harness.actions.database.engine.connect() as connection:
            for name, rows in stored.items():
                found = [
                    dict(row)
                    for row in connection.execute(sa.select(*Table.metadata.tables[name].c[*rows[0]])).mappings()
                ]
                assert (len(found), [row for row in rows if row not in found]) == (len(rows), []), name
        assert_events_are_whole(harness)
        assert credentials_of(harness.rows(Agent, handle="sam")[0], harness.actions.vault)["runner"]["api_key"]
        spent = harness.rows(Spending, agent="sam")
        assert (sum(row.input_tokens for row in spent), sum(row.cost_usd for row in spent)) == (300, 0.25)
        inboxes = [harness.actions.database.read_now(items_after, human, 0, 100).items for human in (ADA, BOB)]
        assert {"approval", "held"} <= {item.kind for inbox in inboxes for item in inbox}

        harness.do(approval_decisions.decide, ADA, harness.rows(Card, state="pending")[0].id, accept=True)
        harness.reply("coder", "Built.")
        assert "Built." in harness.prompt("sam")
        harness.go_on()
        harness.finish()
        assert not {"held", "queued"} & {turn.split()[1] for turn in harness.turns[:7]}
        harness.check_invariants()


def assert_events_are_whole(harness):
    """Each stored event fits the model of its kind, which drops and changes none of its fields."""
    for row in harness.rows(EventRow):
        served = typed_event(row, with_backstage=True).model_dump(mode="json")
        assert (row.fields | (row.backstage_fields or {})).items() <= served.items()


def carry_on(settings):
    """The crew's turn has a card pending and a job running, and a redaction is half done."""
    harness = ActionHarness(settings, is_peopled=True)
    harness.now = datetime(2030, 1, 1, 0, 5, tzinfo=UTC)
    read = harness.actions.database.read_now
    with closing(harness.actions.database):
        assert (
            credentials_of(harness.rows(Agent, handle="sam")[0], harness.actions.vault)["runner"]["api_key"]
            == "dummy-key"
        )
        assert [chunk.data for chunk in harness.rows(AttachmentChunk)] == [bytes(range(256))]
        assert_events_are_whole(harness)
        assert [each.runner_kind for each in harness.rows(Generation)] == ["model", "script", "script"]
        [hit] = read(search, BOB, Search(q="grosse userbyid 预算 forecast.bin")).items
        harness.do(connections.host_arrived, "local", "one", "boot", [harness.rows(Job)[0].generation_id])
        harness.end_job(harness.rows(Job)[0], "All passed.")
        harness.finish("Built.")
        assert "Built." in harness.history("sam")
        assert {turn.split()[1] for turn in harness.turns} == {"completed"}
        # SQLite takes a message out only if it is given the terms that the release indexed.
        harness.do(redact_message, ADA, CHANNEL, hit.id)
        for q in ("grosse", "userbyid", "预算", "forecast"):
            assert read(search, BOB, Search(q=q)).items == []
        harness.check_invariants()
        assert read(breaches) == []


@pytest.mark.parametrize("revision", ["0008", "0010"])
def test_a_later_database_opens_whole_and_its_work_goes_on(settings, revision):
    store_released(settings, revision)
    stored = rows_of(settings)
    assert [name for name, rows in stored.items() if not rows] == []
    engines.open_data(settings.data, settings.database_url and settings.database_url.get_secret_value()).dispose()
    assert lost_rows(as_migrated(stored), rows_of(settings)) == {}
    carry_on(settings)


def test_a_backup_of_the_first_format_restores_and_its_work_goes_on(settings):
    settings = settings.model_copy(update={"secret_key": None, "preambles": None})
    restore(settings, HERE / "backup-1.tar.gz")
    assert (settings.data / "preambles/persona.j2").read_text() == "Be kind.\n"
    carry_on(settings)


def test_facts_that_a_release_stored_only_as_text_get_columns(settings):
    """In that database a turn was replayed, asked to publish and was stopped, another failed, and two were cut short
    by a change of roster and by the closing of the channel, which also stopped a job."""
    store_released(settings, "0010", "-stops")
    stored = rows_of(settings)
    harness = ActionHarness(settings, is_peopled=True)
    with closing(harness.actions.database):
        assert set(lost_rows(as_migrated(stored), rows_of(settings))) == {"events", "jobs"}
        assert_events_are_whole(harness)
        causes = [("bob", "stop"), ("ada", "roster_changed"), ("ada", "channel_closed")]
        stops = harness.rows(EventRow, kind="agent.turn_interrupted")
        assert [(each.fields["by"], each.fields["reason"]) for each in stops] == causes
        assert [(job.ended_by, job.end_reason) for job in harness.rows(Job)] == causes[2:]
        assert [(each.note, each.link) for each in harness.rows(Message) if each.note] == [
            ("published", "https://example.com/team/app/pull/7"),
            ("failure", None),
        ]
        [card] = harness.rows(Card, effect="publish")
        parts = Publication(**card.publication)
        assert (parts.text, parts.title, parts.files) == (card.text, "Fix the total", ["+2 -0 cart.py"])
        entries = harness.rows(HistoryEntry, turn_id=1)
        assert [each.kind for each in entries] == [each.content["kind"] for each in entries]
        assert [each.attempt for each in entries if each.kind == "tool_result"] == [1, 2]
        assert [(host.name, host.host_id) for host in harness.rows(Host)] == [("local", "one")]
        harness.check_invariants()


@pytest.mark.parametrize("had_network", [True, False])
def test_an_upgrade_keeps_a_projects_network_and_marks_the_channels_that_took_in_outside_text(settings, had_network):
    store_released(settings, "0010")
    with connected_to(settings) as engine, engine.begin() as connection:
        connection.execute(sa.text("UPDATE projects SET network = :network"), {"network": had_network})
        connection.execute(sa.text("UPDATE tool_uses SET name = 'pull_request' WHERE id = 1"))
        connection.execute(sa.text("UPDATE incoming_webhooks SET channel_id = 3"))
    harness = ActionHarness(settings, is_peopled=True)
    with closing(harness.actions.database):
        assert harness.rows(Project)[0].network is had_network
        assert all(agent.network == ["public"] for agent in harness.rows(Agent))
        sources = {(each.channel_id, each.root_id, each.kind, each.name) for each in harness.rows(OutsideSource)}
        assert sources == {(1, 1, "pull_request", ""), (3, 1, "webhook", "ci")}


@pytest.mark.parametrize("api", [None, "https://git.example/api/v3"])
def test_an_upgrade_sends_a_self_hosted_projects_token_only_to_the_api_that_it_had(settings, api):
    store_released(settings, "0010")
    with connected_to(settings) as engine, engine.begin() as connection:
        change = "UPDATE projects SET source = 'https://git.example/acme/app.git', github_api = :api"
        connection.execute(sa.text(change), {"api": api})
    harness = ActionHarness(settings, is_peopled=True)
    with closing(harness.actions.database):
        [project] = harness.rows(Project)
        assert forge_of(project, project.detected_api) == (api and ForgeApi("github", api))
