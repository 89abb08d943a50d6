"""Every write.

An action is a plain function whose first argument is an `Act`. It runs in one transaction: it locks what it
changes, asks `core` what follows, and writes rows and events together. If it raises, nothing was written.
"""
