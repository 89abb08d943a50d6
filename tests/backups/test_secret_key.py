"""A missing or wrong secret key is refused, and one that is gone for good can be replaced."""

from contextlib import closing

import pytest
from pydantic import SecretStr

from orchestra.actions.context import Actions
from orchestra.backups import archive
from orchestra.backups.create import back_up
from orchestra.backups.keys import reset_key
from orchestra.backups.restore import restore
from orchestra.backups.to_postgres import copy_to_postgres
from orchestra.core.errors import Refusal
from orchestra.store.nodes import hold_server_locks
from orchestra.store.secret_key import credentials_in
from orchestra.store.vault import Vault
from support.released import KEY, connected_to, lost_rows, rows_of


def start(settings):
    with closing((actions := Actions.open(settings)).database):
        return actions.vault.secret


def with_variable(settings, key):
    return settings.model_copy(update={"secret_key": SecretStr(key)})


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (None, "is missing or empty"),
        (b" \r\n", "is missing or empty"),
        (b"another\n", "is not the key"),
        (KEY.encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_missing_or_wrong_key_is_refused_and_changes_no_file(home, place, tmp_path, content, fault):
    back_up(home, nightly := tmp_path / "nightly")
    good, key_file = nightly.read_bytes(), home.data / "secret.key"
    key_file.unlink() if content is None else key_file.write_bytes(content)
    nowhere = home.model_copy(update={"database_url": SecretStr("postgresql:///never-reached")})
    for command in (lambda: start(home), lambda: back_up(home, nightly), lambda: copy_to_postgres(nowhere)):
        with pytest.raises(Refusal, match=f"secret.key {fault}"):
            command()
    assert (nightly.read_bytes(), key_file.read_bytes() if key_file.exists() else None) == (good, content)
    key_file.write_bytes(b"\xef\xbb\xbf" + archive.key_of(nightly) + b"\r\n")
    assert start(home) == KEY


def test_a_wrong_variable_is_refused_and_no_reset_passes_over_the_right_file(home):
    for command in (start, reset_key):
        with pytest.raises(Refusal, match=r"Unset (it|ORCHESTRA_SECRET_KEY)"):
            command(with_variable(home, "another"))
    with pytest.raises(Refusal, match="no key is lost"):
        reset_key(home)


def test_every_encrypted_value_of_the_settings_is_checked(home):
    with connected_to(home) as engine:
        found = {each.sealed for each in credentials_in(engine)}
    stored = str({table: rows for table, rows in rows_of(home).items() if table != "erasures"})
    assert len(found) == stored.count("'gAAAAA") > 3 and all(map(Vault(KEY).opens, found))


def test_a_key_that_encrypted_nothing_is_made_again(place):
    first = start(new := place("new"))
    assert start(new) == first
    (new.data / "secret.key").unlink()
    assert start(new) != first


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_command_needs_the_running_servers_key_before_anything_is_encrypted(place, kind):
    start(server := with_variable(command := place("new", kind), KEY))
    with connected_to(server) as engine, hold_server_locks(server.data, engine, Vault(KEY)):
        with pytest.raises(Refusal, match="has a different secret key"):
            start(command)
        assert start(server) == KEY
    assert not (server.data / "secret.key").exists()


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.thorough)])
def test_a_reset_names_what_to_enter_again_and_destroys_nothing(home, place, tmp_path, kind):
    back_up(home, nightly := tmp_path / "nightly")
    restore(site := place("site", kind), nightly)
    good, before = nightly.read_bytes(), rows_of(site)
    (site.data / "secret.key").unlink()
    with pytest.raises(Refusal, match="orchestra key reset"):
        start(site)
    assert "  the agent @sam: api_key" in "\n".join(reset_key(site))
    assert start(site) != KEY
    assert lost_rows(before, rows_of(site)).keys() <= {"installation", "push_key", "subscriptions"}
    assert "holds another secret key" in "".join(back_up(site, nightly))
    assert [path.read_bytes() for path in tmp_path.glob("nightly.other-key-*")] == [good]
    assert "another" not in "".join(back_up(site, nightly))
    assert start(with_variable(site, KEY)) == KEY
