"""Implements the server's side of the link to hosts."""
