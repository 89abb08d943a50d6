"""Finds the installation's secret key, and refuses one that does not decrypt the stored credentials."""

import json
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestra.core.errors import Unavailable
from orchestra.disk import write_durably
from orchestra.protocol.programs import SECRET_FIELDS
from orchestra.settings import Settings
from orchestra.store.engine import migration_lock
from orchestra.store.nodes import require_key_of_running_servers
from orchestra.store.vault import KEY_FILE, Vault

# The tables that hold credentials, each with a template that names one of its rows for a person.
_OWNERS = {
    "agents": "the agent @{handle}",
    "providers": "the provider {name}",
    "projects": "the project {name}",
    "incoming_webhooks": "the incoming webhook {name}",
    "outgoing_webhooks": "the outgoing webhook {name}",
    "push_key": "Web Push",
    "mcp_sign_ins": "the sign-in to the MCP server {url}",
}


class Credential(NamedTuple):
    owner: str
    field: str
    sealed: str


def open_vault(settings: Settings, engine: sa.Engine) -> Vault:
    """Returns the vault of the right key. A new key is made only while nothing is encrypted with an earlier one."""
    with migration_lock(settings.data):
        key = key_of(settings)
        vault = Vault(key or new_key())
        require_key_of_running_servers(settings.data, engine, vault)
        require_key(key, settings, engine)
        if key is None:
            save_key(settings.data, vault.secret)
    return vault


def key_of(settings: Settings) -> str | None:
    return settings.secret_key.get_secret_value() if settings.secret_key else key_in(settings.data)


def key_in(folder: Path) -> str | None:
    """Returns the key in a data folder's file, or None if the file is missing or blank."""
    try:
        return (folder / KEY_FILE).read_text("utf-8-sig").strip() or None
    except FileNotFoundError:
        return None
    except UnicodeError:
        raise Unavailable(f"{folder / KEY_FILE} is not UTF-8 text. Save the key again as UTF-8") from None
    except OSError as error:
        raise Unavailable(f"cannot read {folder / KEY_FILE}: {error.strerror}") from None


def new_key() -> str:
    return secrets.token_urlsafe(32)


def save_key(data: Path, key: str) -> None:
    try:
        write_durably(data / KEY_FILE, f"{key}\n")
    except OSError as error:
        raise Unavailable(f"cannot write {data / KEY_FILE}: {error.strerror}") from None


def key_opens_credentials(key: str | None, engine: sa.Engine) -> bool:
    """Whether the key decrypts at least one stored credential, or none is stored.

    One is enough, because after a key reset some credentials remain encrypted with the lost key.
    """
    stored, vault = credentials_in(engine), Vault(key or "")
    return not stored or (key is not None and any(vault.opens(each.sealed) for each in stored))


def require_key(key: str | None, settings: Settings, engine: sa.Engine) -> None:
    """Refuses a missing or wrong key, and says how to recover."""
    if key_opens_credentials(key, engine):
        return
    path = settings.data / KEY_FILE
    if settings.secret_key:
        fault = "ORCHESTRA_SECRET_KEY is not the key of the stored credentials"
        if key_opens_credentials(key_in(settings.data), engine):
            raise Unavailable(f"{fault}. Unset it, or set it to the text of {path}")
    elif key:
        fault = f"{path} is not the key of the stored credentials"
    else:
        fault = f"{path} is missing or empty, and the database holds credentials that only that key opens"
    raise Unavailable(
        f"{fault}.\n"
        "- If the key is kept in ORCHESTRA_SECRET_KEY, give this command the same value as the server.\n"
        f"- Every backup holds it. `tar -xOf BACKUP {KEY_FILE}` prints the text to put back.\n"
        "- If it is gone for good, run `orchestra key reset`. You then enter the credentials again; all else is kept."
    )


def credentials_in(engine: sa.Engine) -> list[Credential]:
    """Lists the encrypted values of a database. It uses no model, because a backup may be of any revision."""
    with engine.connect() as connection:
        present = sa.inspect(connection).get_table_names()
        return [
            Credential(owner.format(**row), field, sealed)
            for table, owner in _OWNERS.items()
            if table in present
            for row in map(dict, connection.exec_driver_sql(f"SELECT * FROM {table}").mappings())
            for field, sealed in _sealed_in(row)
        ]


def _sealed_in(row: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    def parsed(column: str) -> Any:
        value = row.get(column)
        return (json.loads(value) if isinstance(value, str) else value) or {}

    for column, value in row.items():
        if column.startswith("sealed") and value:
            yield column.removeprefix("sealed_"), value
    servers = {f"mcp_servers.{name}.": server for name, server in parsed("mcp_servers").items()}
    fallbacks = {f"fallbacks[{index}].": runner for index, runner in enumerate(parsed("fallbacks"))}
    own = {field: parsed(field) for field in SECRET_FIELDS}
    for place, settings in {"": own, "runner.": parsed("runner"), **fallbacks, **servers}.items():
        if key := settings.get("api_key"):
            yield f"{place}api_key", key
        for field in sorted(SECRET_FIELDS & settings.keys()):
            yield from ((f"{place}{field}.{name}", sealed) for name, sealed in settings[field].items())
