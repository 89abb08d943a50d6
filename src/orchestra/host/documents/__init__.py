"""Reads files as text for agents. Documents are parsed in a separate, confined process."""
