"""Rules for search: how text becomes terms, and how queries are read."""
