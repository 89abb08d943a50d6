"""Gitea and Forgejo, which share most of their REST API."""
