"""Turns a file into text: a document through its library, and any other file by decoding it."""

import asyncio

from orchestra.core import limits
from orchestra.core.files.documents import COMPOUND, ZIP, is_document
from orchestra.core.images import image_type
from orchestra.core.text.encodings import encoding_of, known_encoding, with_plain_line_ends
from orchestra.host.documents.confinement import convert_confined
from orchestra.host.documents.errors import Unreadable
from orchestra.host.documents.pages import page_of

__all__ = ["Unreadable", "bytes_to_text", "is_document", "page_of"]

_DOCUMENT_NAMES = (".pdf", ".docx", ".xlsx", ".pptx")


async def bytes_to_text(data: bytes, *, name: str, media_type: str = "", encoding: str = "") -> str:
    """Returns the text of a file's bytes. The content decides its kind, and `encoding` applies only to plain text."""
    if len(data) > limits.ATTACHMENT_BYTES:
        raise Unreadable(f"The file is too large to read: the limit is {limits.ATTACHMENT_BYTES // 2**20} MiB.")
    if data.startswith(COMPOUND):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("The file is encrypted with a password. Ask for a copy without one.")
        raise Unreadable(
            "The file is in an old Office format, such as .doc, .xls or .ppt, which cannot be read. "
            "Ask for it as .docx, .xlsx, .pptx or PDF."
        )
    if is_document(data, name, media_type):
        return await convert_confined("office" if data.startswith(ZIP) else "pdf", data)
    return await asyncio.to_thread(_decoded, data, name, encoding)


def _decoded(data: bytes, name: str, named: str) -> str:
    try:
        encoding = encoding_of(data, known_encoding(named) if named else None)
    except ValueError as error:
        raise Unreadable(f"The encoding {named[:50]!r} {error}.") from None
    try:
        text = encoding.decode(data)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding.name, "replace")
        if "\0" in before or (encoding.name == "utf-8" and b"\0" in data[:8192]):
            raise _not_text(data, name) from None
        line = with_plain_line_ends(before).count("\n") + 1
        fault = f"byte 0x{error.object[error.start]:02X} on line {line:,}"
        if encoding.mark:
            raise Unreadable(
                f"The file is damaged: its byte-order mark names the encoding {encoding.name.upper()}, "
                f"which does not allow the {fault}."
            ) from None
        raise Unreadable(
            f"The file's encoding is not {encoding.name.upper()} ({fault}). "
            "Give its `encoding`, such as cp1252 or shift_jis."
        ) from None
    if "\0" in text:
        raise _not_text(data, name)
    return with_plain_line_ends(text)


def _not_text(data: bytes, name: str) -> Unreadable:
    if image_type(data):
        return Unreadable("The file is an image, not text.")
    if name.strip().lower().endswith(_DOCUMENT_NAMES):
        return Unreadable("The file is damaged, or is not the kind of document that its name says.")
    return Unreadable(
        "The file is binary (it holds NUL bytes), and is not a PDF, Word, Excel or PowerPoint file. "
        "If it is UTF-16 text with no byte-order mark, give `encoding` as utf-16-le or utf-16-be."
    )
