"""Helpers for plain text: sizes, diffs and encodings."""
