"""Compares a crew file with the installation's current settings."""
