"""Takes text away: redacting, erasing, deleting a channel, and retention.

Each takes the original from its readers in one short commit, and leaves an `Erasure` for the copies, which
`orchestrator/loops/erasure.py` works off in batches.
"""
