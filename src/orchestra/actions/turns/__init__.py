"""Writes to turns: waking agents, and starting, ending and stopping their turns."""
