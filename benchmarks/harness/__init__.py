"""What the measurements share."""

from benchmarks.harness.bench import Bench, Row, by_turns
from benchmarks.harness.site import ADMIN, Server, Site, cpu_seconds, resident_mb, until

__all__ = ["ADMIN", "Bench", "Row", "Server", "Site", "by_turns", "cpu_seconds", "resident_mb", "until"]
