"""Creates, changes and deletes agents."""
