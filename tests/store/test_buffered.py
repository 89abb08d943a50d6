"""A buffered transaction gives the answers of a plain one, with fewer statements."""

import random
from contextlib import closing, suppress
from datetime import timedelta

import pytest
import sqlalchemy as sa

from orchestra.core.errors import Conflict
from orchestra.core.turns.states import IN_FLIGHT, State
from orchestra.queries.directory import members_of, roster_of
from orchestra.store.buffered import buffered, no_known_rows
from orchestra.store.database import Database
from orchestra.store.joined import read_joined
from orchestra.store.rows import Transaction
from orchestra.store.tables import Agent, Chain, Channel, Human, Input, RosterEntry, Turn, table_of

AGENTS = ("a", "b", "c")


def write(harness, change):
    return harness.actions.database.write(change).result()


def play(db, chance, now, seen):
    """Takes one random step, and appends whatever it reads to `seen`."""
    channel, agent = db.one(Channel, name="room"), chance.choice(AGENTS)
    turn = chance.choice(db.find(Turn, channel_id=channel.id))
    filters = {
        "id": chance.choice([turn.id, (turn.id, turn.id - 1), ()]),
        "channel_id": channel.id,
        "agent": chance.choice([agent, AGENTS[:2]]),
        "state": chance.choice([State.QUEUED, State.HELD, (State.QUEUED, State.HELD), IN_FLIGHT]),
        "ended_at": chance.choice([None, now, (None, now)]),
    }
    some = {name: filters[name] for name in chance.sample(list(filters), chance.randrange(3))}
    match chance.randrange(24):
        case 0 | 1:
            copy = turn._asdict() | {"id": max(it.id for it in db.find(Turn)) + 1, "state": State.QUEUED}
            db.insert(Turn, **copy)
        case 2 | 3 | 4:
            db.update(turn, state=chance.choice([State.QUEUED, State.HELD]), agent=agent)
        case 5 | 6:
            db.update(turn, ended_at=chance.choice([None, now]), requests=turn.requests + 1)
        case 7:
            db.update(chance.choice(db.find(Input)), turn_id=chance.choice([None, turn.id]))
        case 8:
            db.insert(Input, **db.find(Input)[0]._asdict() | {"id": db.find(Input)[-1].id + 1, "turn_id": turn.id})
        case 9:
            db.delete(Input, id=tuple(it.id for it in db.find(Input)[1:][:1]))
        case 10:
            entry = db.one(RosterEntry, channel_id=channel.id, agent=agent)
            db.update(entry, position=chance.choice([None, 3 * chance.randrange(9) + AGENTS.index(agent)]))
        case 11:
            db.update(db.one(Agent, handle=agent), label=str(chance.random()))
            db.update(db.one(Human, handle="bob"), disabled_at=chance.choice([None, now]))
        case 12:
            with suppress(Conflict), db.savepoint():
                for _ in range(3):
                    play(db, chance, now, seen)
                if chance.random() < 0.5:
                    raise Conflict("undone")
        case 13:
            seen.append(db.select(Turn, sa.select(table_of(Turn)).order_by("id")))
        case 14:
            seen.append(db.lock_only(Chain, id=turn.chain_id))
            db.update(seen[-1], spent=seen[-1].spent + 1)
        case 15:
            db.expect([(Turn, some), (Input, {"turn_id": turn.id})])
        case 16 if chance.random() < 0.2:
            db.connection.execute(table_of(Turn).update().values(losses=chance.randrange(9)))
    seen += [db.find(Turn, **some), db.find(Input, turn_id=chance.choice([None, turn.id]))]
    seen += [roster_of(db, channel.id), members_of(db, channel.id)]


@pytest.mark.parametrize("seed", range(4))
def test_any_reads_and_writes_give_the_same_results_as_without_a_buffer(harness, seed):
    harness.open(*AGENTS).say("@a @b go")
    plain, through_buffer, known = [], [], no_known_rows()
    with harness.actions.database.engine.connect() as connection:
        for seen in (plain, through_buffer):
            chance = random.Random(seed)
            connection.begin()
            for _ in range(10):
                with buffered(connection, known) as db:
                    for _ in range(12):
                        play(Transaction(connection) if seen is plain else db, chance, harness.now, seen)
                seen.append(Transaction(connection).find(Turn))
            connection.rollback()
    assert through_buffer == plain


def test_a_writer_sees_what_another_process_has_written(harness):
    harness.open("a")
    assert write(harness, lambda db: db.one(Agent, handle="a").label) == ""
    with closing(Database(harness.actions.database.engine)) as other:
        other.write(lambda db: db.update(db.one(Agent, handle="a"), label="new")).result()
    assert write(harness, lambda db: db.one(Agent, handle="a").label) == "new"


@pytest.mark.parametrize("fails_in", ["the action", "a held write", "the commit"])
def test_a_writer_forgets_what_was_not_committed(harness, fails_in):
    harness.open("a")

    def refuse(connection):
        connection.connection.rollback()
        raise Conflict("no")

    def change(db):
        db.update(db.one(Channel, name="room"), goal="lost", owner="nobody" if fails_in == "a held write" else "ada")
        if fails_in == "the action":
            raise Conflict("no")
        if fails_in == "the commit":
            sa.event.listen(db._connection, "commit", refuse, once=True)

    with pytest.raises((Conflict, sa.exc.IntegrityError)):
        write(harness, change)
    assert write(harness, lambda db: db.one(Channel, name="room").goal) == harness.rows(Channel)[0].goal != "lost"


@pytest.mark.parametrize("new_settings", ["postgresql"], indirect=True)
def test_a_lock_shows_what_others_committed_before_it(harness):
    harness.open("a").say("go")

    def change(db):
        [turn], [chain] = db.find(Turn), db.find(Chain)
        write(harness, lambda other: (other.update(turn, losses=2), other.update(chain, spent=7)))
        spent = db.lock_only(Chain, id=chain.id).spent
        db.lock(Channel, id=turn.channel_id)
        return spent, db.one(Turn, id=turn.id).losses

    assert write(harness, change) == (7, 2)


@pytest.mark.parametrize("new_settings", ["postgresql"], indirect=True)
def test_a_joined_read_gives_the_same_values_and_types_as_a_plain_one(harness):
    harness.now += timedelta(microseconds=120)
    harness.open("a", goal='100% "é" \\ 🙂', budget_usd=5).say("go")
    harness.reply("a", "Done.")
    models = list(no_known_rows().tables)

    def both(db):
        db.connection.exec_driver_sql("SET LOCAL TIME ZONE 'Asia/Kolkata'")
        joined = read_joined(db.connection, [db._read_call(model, {}) for model in models])
        return [[sorted(map(repr, map(tuple, rows))) for rows in each] for each in (joined, map(db.find, models))]

    joined, plain = write(harness, both)
    assert joined == plain


def test_what_a_writer_remembers_is_bounded(harness):
    known = no_known_rows()
    with harness.actions.database.engine.begin() as connection:
        for start in range(0, 3000, 1000):
            with buffered(connection, known) as db:
                assert not any(db.find(Input, turn_id=turn) for turn in range(start, start + 1000))
    assert len(known) <= 2000
