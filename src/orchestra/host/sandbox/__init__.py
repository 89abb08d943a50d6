"""Starts programs in a sandbox that shows their workspace and little else, and kills all that they started."""
