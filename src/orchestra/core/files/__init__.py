"""Rules for files: their kinds, their previews, and the paths of a workspace."""
