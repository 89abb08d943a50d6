"""Background loops that act when something is due."""
