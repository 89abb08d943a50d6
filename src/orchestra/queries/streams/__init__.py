"""What open sockets and streams share, so that a change is read once however many follow it."""
