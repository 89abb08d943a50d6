"""A channel's page, and the socket that keeps it up to date."""
