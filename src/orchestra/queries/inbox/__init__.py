"""Reads what needs a person's attention: inbox items and push notifications."""
