import unicodedata

import pytest
import sqlalchemy as sa
from alembic import command

from orchestra.actions.channels import messages
from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.erasure.redaction import redact_message
from orchestra.actions.erasure.search_index import request_compaction
from orchestra.core.errors import NotFound
from orchestra.queries.search import search
from orchestra.schemas.search import Search
from orchestra.schemas.specs import ChannelSpec
from orchestra.store import search as index
from orchestra.store import search_query
from orchestra.store.engine import for_writing, migration_config
from orchestra.store.tables import AuditEntry, Message
from support.action_harness import ADA, BOB, CHANNEL, EVE

# Each text, what finds it and nothing else here, and what does not find it.
CASES = [
    ("The Kingfisher budget", ["kingfisher", "BUDGET king", '"kingfisher budget"', "“the kingfisher”"], ['"king"']),
    ("Heron, unbalanced", ['"heron', "(heron)", "heron*", "-heron", "he*", "heron\0unbalanced", "heron AND unb"], []),
    ("plover then curlew", ["osprey OR plover", "curlew - plover"], ['"curlew then"', "plover osprey", "the"]),
    ("WHERE zed IS NOT NULL", ["NOT NULL", "not"], ["NEAR(zed)", "terms:zed", "zed'; DROP TABLE messages; --"]),
    ("see src/orchestra/app.py:12", ["app.py", "orchestra/app", "src\\orchestra", "app.py:12"], ["src/app.py"]),
    ("call getUserById()", ["getuserbyid", "user", "UserById", "byid", "get", "by"], ["serby"]),
    ("HTTPServerPool.ts max_retry_count", ["serverpool.ts", "http", "retry_count", "retry"], ["max_count"]),
    ("Größe, café, Łódź, İzmir, ΟΔΌΣ", ["GRÖSSE", "grosse", "cafe", "cafe\u0301", "lodz", "izmir", "οδος"], []),
    ("预算已经批准了ok", ["预算", "批", "已经批准", "ok"], ["算预", "预批"]),
    (unicodedata.normalize("NFD", "예산은 ガイド"), ["예산", "ガイド", "ｶﾞｲﾄﾞ"], ["カイト"]),
    ("हिन्दी ภาษาไทย", ["हिन्दी", "ไทย"], ["दी"]),
    ("shipped🚀 👍🏽 ❤️", ["🚀", "👍", "❤", "shipped"], ["🎉"]),
    ("C++ has x=>y and 100%", ["c++", "=>", "%", "100%"], ["c#", "!="]),
    ("ab " * 20_000 + "ab last " + "z" * 5_000, ['"ab last"', "z" * 900], ['"last ab"']),
]


def page(harness, q, by=ADA, **options):
    return harness.actions.database.read_now(search, by, Search(q=q, **options))


def found(harness, q, by=ADA, **options):
    return [message.text for message in page(harness, q, by, **options).items]


def post(harness, text, **fields):
    def action(ctx):
        with lock_channel_as(ctx, ADA, CHANNEL) as locked:
            return locked.post("ada", "human", text, **fields)

    return harness.do(action)


def test_it_takes_whatever_people_type(harness):
    harness.open("coder")
    for text, _, _ in CASES:
        post(harness, text)
    for text, hitting, missing in CASES:
        assert [q for q in hitting if found(harness, q) != [text]] == []
        assert [q for q in missing if text in found(harness, q)] == []
    for q in ("", "  ", '"', '""', "\0", "_", "'", "OR", "AND OR", "\\", "\ud7ff", "a OR " * 200):
        assert found(harness, q) == []


def test_a_start_finds_the_same_whether_it_is_spelled_out_gathered_or_read_from_the_messages(harness, monkeypatch):
    harness.open("coder")
    texts = [text for text, _, _ in CASES[:-1]] + ["test", "tests pass", "src/testing.py", "attest", "test𠀀 testя"]
    gone, *_ = [post(harness, text) for text in ["testament", *texts]]
    harness.do(redact_message, ADA, CHANNEL, gone.id)
    expected = {q: [text] for text, hitting, _ in CASES[:-1] for q in hitting} | {
        "test": ["test", "tests pass", "src/testing.py", "test𠀀 testя"],
        "tes pass": ["tests pass"],
        "src/tes": ["src/testing.py"],
        "testa OR att": ["attest"],
        "testa": [],
        "zzz pass": [],
    }
    for completions, few in ((12, 16), (0, 100), (0, 0)):
        monkeypatch.setattr(search_query, "_COMPLETIONS", completions)
        monkeypatch.setattr(search_query, "_FEW_MESSAGES", few)
        assert {q: found(harness, q, BOB) for q in expected} == expected
        assert found(harness, "test", BOB, order="newest", limit=2) == ["test𠀀 testя", "src/testing.py"]


def test_text_that_was_made_to_overflow_the_index_is_still_posted(harness):
    text = "needle " + " ".join(f"{chr(0x430 + n % 32)}{chr(0x430 + n // 32 % 32)}{n // 1024}ﷺ" for n in range(30_000))
    post(harness.open("coder"), text)
    assert found(harness, "needle") == [text]


@pytest.mark.parametrize("scope_terms", [64, 0])
def test_it_finds_only_what_the_reader_may_read(harness, monkeypatch, scope_terms):
    monkeypatch.setattr(search_query, "_SCOPE_TERMS", dict.fromkeys(search_query._SCOPE_TERMS, scope_terms))
    harness.open("sam", "coder", mode="secretary", secretary="sam")
    harness.do(create_channel, EVE, ChannelSpec(name="other", agents=["coder"]))
    harness.do(messages.post_message, EVE, "other", "plan elsewhere", None)
    post(harness, "plan backstage", lane="backstage")
    post(harness, "plan in front")
    assert found(harness, "plan") == ["plan elsewhere", "plan backstage", "plan in front"]
    assert found(harness, "plan", channel="#Other") == found(harness, "plan", EVE) == ["plan elsewhere"]
    assert found(harness, "plan", BOB, limit=1) == ["plan in front"]
    assert page(harness, "backstage", BOB, limit=1).next is None
    with pytest.raises(NotFound):
        found(harness, "plan", EVE, channel=CHANNEL)
    harness.change(backstage="members")
    assert found(harness, "plan", BOB) == ["plan backstage", "plan in front"]


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_pages_go_on_from_partition_to_partition(harness, monkeypatch, order):
    monkeypatch.setattr(index, "PARTITION", 4)
    harness.open("coder")
    posted = [post(harness, f"{'tick' if number % 3 else 'tock'} {number}").text for number in range(14)]
    for reader in (ADA, BOB):
        pages = [page(harness, "tick", reader, order=order, limit=3)]
        while pages[-1].next:
            pages.append(page(harness, "tick", reader, order=order, limit=3, after=pages[-1].next))
        texts = [message.text for each in pages for message in each.items][:: 1 if order == "oldest" else -1]
        assert (len(pages), texts) == (3, [text for text in posted if "tick" in text])


def test_a_forgotten_message_leaves_no_term_behind(harness):
    harness.open("coder")
    file = {"id": 1, "name": "Q3-forecast.xlsx", "media_type": "text/plain", "size": 1}
    secret, kept = post(harness, "swordfish is the word", attachments=[file]), post(harness, "another word")
    assert found(harness, "forecast.xlsx") == [secret.text]
    for _ in range(2):
        harness.do(lambda ctx: index.forget(ctx.db, [secret.id]))
    assert (found(harness, "swordfish OR forecast"), found(harness, "word")) == ([], [kept.text])
    if is_sqlite := harness.actions.database.engine.name == "sqlite":
        harness.do(request_compaction)
    with harness.actions.database.engine.connect() as connection:
        stored = "SELECT block FROM message_index_data" if is_sqlite else "SELECT terms FROM message_index"
        left = repr(connection.scalars(sa.text(stored)).all())
    assert "nother" in left and "wordfish" not in left


def test_the_migration_indexes_the_messages_from_before_it(harness):
    post(harness.open("coder"), "from the old days")
    with for_writing(harness.actions.database.engine).begin() as connection:
        head = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        connection.execute(sa.text("DROP TABLE message_index"))
        command.stamp(migration_config(connection), "0005")
        command.upgrade(migration_config(connection), "0006")
        command.stamp(migration_config(connection), head)
    assert found(harness, "old days") == [message.text for message in harness.rows(Message)] != []


def test_an_admins_hit_in_a_channel_that_they_are_not_in_is_audited(harness):
    harness.audit_admin_reads()
    harness.do(create_channel, EVE, ChannelSpec(name="other", agents=[]))
    harness.do(messages.post_message, EVE, "other", "private plan", None)
    assert found(harness, "absent") == harness.rows(AuditEntry, what="channel.read") == []
    assert found(harness, "plan") == ["private plan"]
    assert [(entry.actor, entry.channel) for entry in harness.rows(AuditEntry, what="channel.read")] == [
        ("ada", "other")
    ]
