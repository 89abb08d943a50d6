"""Rules for redaction and erasure: where a text was copied, and what to remove."""
