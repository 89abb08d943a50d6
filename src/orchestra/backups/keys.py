"""The `orchestra key reset` command, and the check of a secret key against a backup's database."""

from contextlib import closing
from datetime import timedelta
from itertools import groupby
from pathlib import Path

from orchestra.actions.context import Actions
from orchestra.actions.restore import key_was_reset
from orchestra.backups.copy_rows import connected, require_installation
from orchestra.backups.errors import failing_to
from orchestra.core.errors import Conflict
from orchestra.settings import Settings
from orchestra.store import engine as engines
from orchestra.store import secret_key
from orchestra.store.database import Database
from orchestra.store.vault import KEY_FILE, Vault
from orchestra.text.preambles import Preambles


def fits(key: str | None, folder: Path) -> bool:
    """Returns whether the secret key belongs to the SQLite database in the folder."""
    with connected(folder, None) as engine:
        return secret_key.key_opens_credentials(key, engine)


def reset_key(settings: Settings) -> list[str]:
    """Gives a new secret key to an installation that has lost its own. Returns the lines to print for the operator.

    The old credentials stay. If they were deleted, an agent would silently use the key in its host's environment.
    """
    data, url = settings.data, settings.database_url.get_secret_value() if settings.database_url else None
    with failing_to("reset the secret key"):
        require_installation(data, url)
        with connected(data, url) as engine, engines.lock_out_servers(data, engine if url else None):
            if secret_key.key_opens_credentials(key := secret_key.key_of(settings), engine):
                raise Conflict("no key is lost, so `orchestra serve` will start as it is")
            if secret_key.key_opens_credentials(secret_key.key_in(data), engine):
                raise Conflict(f"{data / KEY_FILE} is the right key. Unset ORCHESTRA_SECRET_KEY")
            database = Database(engines.open_data(data, url, copy_first=settings.backup_before_upgrade, is_alone=True))
            with closing(database):
                if key is None:
                    secret_key.save_key(data, key := secret_key.new_key())
                Actions(database, vault := Vault(key), Preambles(data), timedelta()).run_from_command(key_was_reset)
            lost = [each for each in secret_key.credentials_in(engine) if not vault.opens(each.sealed)]
    owners = groupby(lost, lambda each: each.owner)
    return [
        f"The secret key is now the one in {'ORCHESTRA_SECRET_KEY' if settings.secret_key else data / KEY_FILE}.",
        "Start the server and enter these again. What needs one fails until then:" if lost else "Start the server.",
        *(f"  {owner}: {', '.join(each.field for each in fields)}" for owner, fields in owners),
    ]
