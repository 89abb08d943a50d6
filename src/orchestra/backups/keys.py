"""Tells whether a secret key is the one that a database's credentials were sealed with."""

import re
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from orchestra.backups.copying import connected
from orchestra.core.errors import Invalid, Unavailable
from orchestra.store.vault import KEY_FILE, Vault

_WITH_SECRETS = {"agents", "projects", "push_key", "outgoing_webhooks"}
_SEALED = re.compile(r"gAAAAA[\w-]{90,}=*")


def key_in(folder: Path) -> str | None:
    path = folder / KEY_FILE
    return (path.read_text("utf-8-sig").strip() or None) if path.exists() else None


def fits(key: str | None, folder: Path) -> bool:
    """To the SQLite database there, of any revision. Every key fits one that has no credentials."""
    with connected(folder, None) as engine, engine.connect() as connection:
        tables = _WITH_SECRETS & set(sa.inspect(connection).get_table_names())
        rows = (row for table in tables for row in connection.exec_driver_sql(f"SELECT * FROM {table}"))
        sealed = [each for row in rows for value in row for each in _SEALED.findall(str(value))]
    for each in sealed if key else ():
        with suppress(Unavailable):
            Vault(key or "").unseal(each)
            return True
    return not sealed


def refuse_another(key: str, folder: Path, whose: str) -> None:
    """ORCHESTRA_SECRET_KEY outranks the folder's own key, so it must not lock away what that one opens."""
    if not fits(key, folder) and fits(key_in(folder), folder):
        raise Invalid(
            "ORCHESTRA_SECRET_KEY is not the key of the stored credentials. "
            f"Unset it, or set it to the text of {KEY_FILE} in {whose}"
        )
