"""Defines the SQLModel tables, against which Alembic compares the database."""
