"""Reads where a channel's text is stored, and what an erasure has to change there."""
