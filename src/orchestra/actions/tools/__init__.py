"""Agents' tool calls: how the server records, checks and runs them."""
