"""What was released keeps working. The files beside this one were written by the releases themselves."""

import json
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command

from orchestra.actions import deciding
from orchestra.actions.agent_secrets import credentials_of
from orchestra.feed.inbox import items_after
from orchestra.schemas.crew_file import read_crew_file
from orchestra.settings import Settings
from orchestra.store import engine as engines
from orchestra.store.cards import Card
from orchestra.store.columns import every_table
from orchestra.store.directory import Agent
from orchestra.store.spending import Spending
from support.stage import ADA, BOB, Stage
from support.surface import surface

HERE = Path(__file__).parent


def test_nothing_that_programs_rely_on_is_gone_and_nothing_more_is_required_of_them():
    released, now = set((HERE / "surface.txt").read_text().splitlines()), surface()
    assert sorted(line for line in released - now if line.startswith("has")) == []
    old_things = {line.removeprefix("has ").partition(" : ")[0] for line in released}
    demands = (line for line in now - released if line.startswith("needs"))
    assert [line for line in demands if line.removeprefix("needs ").partition(" | ")[0] in old_things] == []


def test_a_released_crew_file_is_read():
    crew = read_crew_file((HERE / "crew.toml").read_bytes(), HERE)
    assert [len(each) for each in (crew.agents, crew.projects, crew.channels)] == [4, 1, 1]


def store_as_released(settings, revision, monkeypatch):
    """Returns the rows."""
    stored = json.loads((HERE / f"database-{revision}.json").read_text())
    upgrade = command.upgrade
    with monkeypatch.context() as patched:
        patched.setattr(command, "upgrade", lambda config, _: upgrade(config, revision))
        engine = engines.open_data(settings.data, settings.database_url and settings.database_url.get_secret_value())
    with engine.begin() as connection:
        for name, rows in stored.items():
            for row in rows:
                row.update({key: datetime.fromisoformat(at) for key, at in row.items() if at and is_a_time(key)})
            columns = (sa.column(key, every_table().tables[name].c[key].type) for key in rows[0])
            connection.execute(sa.table(name, *columns).insert(), rows)
            if engine.name == "postgresql" and "id" in rows[0]:
                connection.execute(sa.select(sa.func.setval(f"{name}_id_seq", max(row["id"] for row in rows))))
    engine.dispose()
    return stored


def is_a_time(column):
    return column == "at" or column.endswith("_at")


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_released_database_opens_whole_and_its_work_goes_on(database, request, tmp_path, monkeypatch):
    url = request.getfixturevalue("postgres").new_database() if database == "postgresql" else None
    settings = Settings(data=tmp_path, database_url=url, secret_key="a test's secret", preambles=tmp_path / "none")
    stored = store_as_released(settings, "0001", monkeypatch)
    stage = Stage(settings, is_peopled=True)
    stage.now = datetime(2030, 1, 1, 0, 5, tzinfo=UTC)
    with closing(stage.actions.database):
        with stage.actions.database.engine.connect() as connection:
            for name, rows in stored.items():
                found = [
                    dict(row)
                    for row in connection.execute(sa.select(*every_table().tables[name].c[*rows[0]])).mappings()
                ]
                assert (len(found), [row for row in rows if row not in found]) == (len(rows), []), name
        assert credentials_of(stage.rows(Agent, handle="sam")[0], stage.actions.vault)["runner"]["api_key"]
        spent = stage.rows(Spending, agent="sam")
        assert (sum(row.input_tokens for row in spent), sum(row.cost_usd for row in spent)) == (300, 0.25)
        inboxes = [stage.actions.database.read_now(items_after, human, 0, 100).items for human in (ADA, BOB)]
        assert {"approval", "held"} <= {item.kind for inbox in inboxes for item in inbox}

        stage.do(deciding.decide, ADA, stage.rows(Card, state="pending")[0].id, accept=True)
        stage.reply("coder", "Built.")
        assert "Built." in stage.prompt("sam")
        stage.go_on()
        stage.finish()
        assert not {"held", "queued"} & {turn.split()[1] for turn in stage.turns[:7]}
        stage.check_promises()
