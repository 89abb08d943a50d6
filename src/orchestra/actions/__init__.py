"""Holds the actions, which make every write to the database.

An action is a plain function whose first argument is an `ActionContext`. It runs in one transaction: it locks what it
changes, asks `core` what follows, and writes rows and events together. If it raises, nothing was written.
"""
