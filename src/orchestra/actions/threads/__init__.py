"""Opens, resolves and reopens threads."""
