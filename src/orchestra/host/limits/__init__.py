"""Holds agents' programs to their limits on memory, processes and disk. docs/resource-limits.md has the design."""
