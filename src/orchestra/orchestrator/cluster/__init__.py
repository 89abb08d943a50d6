"""Lets several servers, called nodes, share one database."""
