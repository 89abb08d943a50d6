"""Writes to people: accounts, sessions and admin status."""
