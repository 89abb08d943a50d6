"""Holds the background loops that act when something is due."""
