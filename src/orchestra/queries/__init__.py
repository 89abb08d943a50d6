"""Reads the database on behalf of pages, the API and actions, and shares those reads among live connections."""
