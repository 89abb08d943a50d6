"""Talks to git remotes and forges, for hosts and for the check of a saved project. It never runs in a checkout."""
