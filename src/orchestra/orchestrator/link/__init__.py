"""The server's side of the link to hosts."""
