"""Reads a file's bytes as text, and writes changed text back in the same form. No encoding is ever guessed."""

import codecs
from dataclasses import dataclass

# What a decoder puts in place of bytes that it cannot read.
REPLACEMENT = "\ufffd"
# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# Python counts these as text encodings, but no file is saved in them.
_NOT_FOR_FILES = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape"}


@dataclass(frozen=True)
class Encoding:
    name: str
    mark: bytes = b""

    def decode(self, data: bytes, errors: str = "strict") -> str:
        return data.removeprefix(self.mark).decode(self.name, errors)

    def encode(self, text: str, errors: str = "strict") -> bytes:
        return self.mark + text.encode(self.name, errors)


def encoding_of(data: bytes, named: str | None) -> Encoding:
    """Returns what the byte-order mark says, else the encoding that was named, else UTF-8."""
    for mark, name in BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return Encoding(name, mark)
    return Encoding(named or "utf-8")


def start_as_text(start: bytes, *, is_whole: bool) -> str | None:
    """Reads the start of a file as UTF-8, or as what its byte-order mark says. It may be cut inside a character.

    Returns None if the file is binary, and raises `UnicodeDecodeError` if it is text in another encoding.
    """
    encoding = encoding_of(start, None)
    # UTF-16 without a mark is often valid UTF-8, with a NUL beside each letter.
    if not encoding.mark and b"\0" in start:
        return None
    text = codecs.getincrementaldecoder(encoding.name)().decode(start.removeprefix(encoding.mark), is_whole)
    return None if "\0" in text else text


def known_encoding(typed: str) -> str:
    """Returns Python's name for an encoding, or raises ValueError."""
    try:
        if (name := codecs.lookup(typed.strip()).name) not in _NOT_FOR_FILES and "a".encode(name):
            return name
    except (LookupError, ValueError):
        pass
    raise ValueError("is not a known text encoding, such as cp1252, shift_jis or utf-16-le")


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
