"""Reads people's accounts, tokens and the audit log."""
