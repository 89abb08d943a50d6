"""Feeds open sockets and event streams, so that a change is read once however many connections follow it."""
