"""Removes text, through redaction, erasure, the deletion of a channel, and retention.

Each hides the original from its readers in one short commit, and queues an `Erasure` for the copies, which
`orchestrator/loops/erasure.py` carries out in batches.
"""
