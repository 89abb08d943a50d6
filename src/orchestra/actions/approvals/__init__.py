"""Writes to cards, which are the approvals and questions that a turn waits for."""
