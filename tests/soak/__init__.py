"""A soak of real processes under load and faults. `scripts/soak` runs it; docs/checking.md describes it."""
