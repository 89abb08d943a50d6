"""Defines the database's tables, and how they are read and written."""
