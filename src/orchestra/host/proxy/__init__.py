"""Gives each workspace a network of its own, and runs the proxy that is its only way out."""
