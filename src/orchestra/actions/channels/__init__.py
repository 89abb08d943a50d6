"""Writes to channels: their lock, settings, roster, messages and workspace."""
