"""Writes to incoming and outgoing webhooks, and their deliveries."""
