"""One reader for each kind of document. Only `documents/program.py` imports them, and so their libraries."""
