"""Starting programs where they see their workspace and little else, and ending all that they started."""
