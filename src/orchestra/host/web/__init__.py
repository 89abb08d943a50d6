"""The tools of the permission `web`, which run in the host's own process and need no sandbox."""
