"""What only PostgreSQL has. These modules need the extra `postgres`, so nothing imports them on SQLite."""
