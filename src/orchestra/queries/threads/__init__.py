"""Reads threads."""
