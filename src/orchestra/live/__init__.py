"""Holds the in-memory state that writers share with readers: notifications, drafts of replies, and metrics."""
