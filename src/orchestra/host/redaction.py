"""Moved to core."""

from orchestra.core.redaction import SHORTEST_SECRET, Redactor, well_formed

__all__ = ["SHORTEST_SECRET", "Redactor", "well_formed"]
