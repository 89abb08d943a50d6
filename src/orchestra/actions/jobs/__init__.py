"""Writes to jobs and monitors, which outlast the turn that started them."""
