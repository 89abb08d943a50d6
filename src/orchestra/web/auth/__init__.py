"""Signing in and out: passwords, links, OpenID and session cookies."""
