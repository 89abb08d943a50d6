"""Rules for projects and workspaces."""
