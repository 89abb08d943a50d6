"""The SQLModel tables, which Alembic compares the database with."""
