"""Gives agents their skills on a host: the files of stored ones, and those that a project's repository holds."""
