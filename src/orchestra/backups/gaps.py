"""Works out which workspaces a backup does not hold in full."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import sqlalchemy as sa

from orchestra.backups.copying import connected
from orchestra.core.backup_gaps import Gap
from orchestra.host.folder import ID_FILE


def host_id_in(folder: Path) -> str | None:
    return (folder / ID_FILE).read_text("utf-8-sig").strip() if (folder / ID_FILE).exists() else None


def host_ids_known_to(database_folder: Path) -> set[str]:
    with connected(database_folder, None) as engine, engine.connect() as connection:
        return {key.partition("/")[2] for key in connection.exec_driver_sql("SELECT key FROM hosts").scalars()}


def gaps(
    database_folder: Path, host_id: str | None, held: Collection[str], unread: Mapping[str, Sequence[str]]
) -> list[Gap]:
    """`held` has the channels whose workspace on that host is at hand. The database may be of any revision."""
    query = "SELECT name, host FROM workspaces JOIN channels ON id = channel_id WHERE state != 'discarding' ORDER BY 1"
    with connected(database_folder, None) as engine, engine.connect() as connection:
        placed = connection.exec_driver_sql(query).all() if sa.inspect(connection).has_table("workspaces") else []
    found = []
    for channel, key in placed:
        name, _, its_id = key.partition("/")
        if its_id != host_id:
            found.append(Gap(channel, other_host=name))
        elif channel not in held or channel in unread:
            found.append(Gap(channel, unread=unread.get(channel, ()) if channel in held else ()))
    return found
