"""Recognises PDF and Office documents by their first bytes."""

import codecs

ZIP = b"PK\x03\x04"
# The container of Office 97-2003 files, and of newer ones that have a password.
COMPOUND = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


def is_document(data: bytes, name: str, media_type: str = "") -> bool:
    """Returns whether a file is a PDF or in one of Office's containers."""
    # A PDF's header may come late, but so may the same letters in a text about PDFs.
    if name.strip().lower().endswith(".pdf") or media_type == "application/pdf":
        return b"%PDF-" in data[:1024] or data.startswith((ZIP, COMPOUND))
    return data.startswith((ZIP, COMPOUND)) or data[:1024].removeprefix(codecs.BOM_UTF8).lstrip()[:5] == b"%PDF-"
