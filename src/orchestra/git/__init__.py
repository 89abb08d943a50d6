"""Talks to git remotes and to GitHub, for hosts and for whoever saves a project. It never runs in a checkout."""
