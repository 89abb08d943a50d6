"""Reads a channel: its messages, its timeline and its current state."""
