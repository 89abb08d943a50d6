"""Writes to hosts: their connections, and which host runs an agent's turns."""
