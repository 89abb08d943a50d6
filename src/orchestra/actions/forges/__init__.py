"""Turns what polls of a forge find into messages and turns."""
