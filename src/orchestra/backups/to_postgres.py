"""The `orchestra copy-to-postgres` command, which moves an installation from SQLite to PostgreSQL."""

import sqlalchemy as sa

from orchestra.backups.copy_rows import connected, to_postgresql
from orchestra.backups.errors import failing_to
from orchestra.core.errors import Conflict, Invalid
from orchestra.settings import Settings
from orchestra.store import engine as engines
from orchestra.store.secret_key import key_in, key_of, require_key
from orchestra.store.sqlite_files import DATABASE_FILE
from orchestra.store.vault import KEY_FILE

# Finds a row in a database that is in use. One that a command has only opened has these tables, but they are empty.
_IN_USE = sa.text("SELECT 1 FROM handles UNION ALL SELECT 1 FROM channels UNION ALL SELECT 1 FROM projects LIMIT 1")


def copy_to_postgres(settings: Settings) -> list[str]:
    """Copies the SQLite database into an empty PostgreSQL one, and returns the lines to print for the operator.

    Every id is kept, so hosts continue as they do after a restart of the server.
    """
    data = settings.data
    with failing_to("copy to PostgreSQL"):
        if not settings.database_url:
            raise Invalid("set ORCHESTRA_DATABASE_URL to the empty database that is to get the copy")
        if not (data / DATABASE_FILE).exists():
            raise Invalid(f"there is no SQLite database in {data}; give --data")
        with connected(data, None) as sqlite, sqlite.connect() as source:
            if engines.known_revision(source) is None:
                raise Invalid(f"{data / DATABASE_FILE} holds no installation of Orchestra")
            require_key(key_of(settings), settings, sqlite)
        with (
            connected(data, settings.database_url.get_secret_value()) as postgresql,
            engines.lock_out_servers(data, postgresql),
            postgresql.begin() as target,
        ):
            engines.lock_schema(target)
            if engines.known_revision(target) and target.scalar(_IN_USE):
                raise Conflict(f"the database {postgresql.url} holds an installation already")
            engines.open_data(data, None, copy_first=settings.backup_before_upgrade, is_alone=True).dispose()
            # Hold the write lock, so that no command adds a row that the copy would lack.
            with connected(data, None) as sqlite, engines.for_writing(sqlite).begin() as source:
                counts = to_postgresql(source, target)
    lines = [
        f"Copied and counted {sum(counts.values()):,} rows in {len(counts)} tables, "
        f"of which {counts['messages']:,} are messages.",
        f"Keep ORCHESTRA_DATABASE_URL set from now on, also for backups. {data / DATABASE_FILE} is no longer used: "
        "delete it once all is well.",
    ]
    if not settings.secret_key and key_in(data):
        lines.append(f"The secret key stays in {data / KEY_FILE}. Give it to further nodes as ORCHESTRA_SECRET_KEY.")
    return lines
