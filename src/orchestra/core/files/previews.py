"""Decides how a file is previewed, and reads the start of it as text."""

from typing import Literal

from orchestra.core.text.encodings import start_as_text, with_plain_line_ends

# The most that a preview reads of a file, and shows of its lines.
PREVIEW_BYTES = 100 * 1024
PREVIEW_LINES = 2_000
SHOWN_BY_BROWSERS = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})

Form = Literal["table", "markdown", "text", "none"]

_ENDINGS: dict[Form, str] = {
    "table": "csv tsv",
    "markdown": "md markdown",
    # These are never text, whatever their first bytes look like. An image among them is recognised by its content.
    "none": """
        7z avi avif bin bmp bz2 class db dll dmg doc docx dylib epub exe flac gif gz heic heif ico jar jpeg jpg m4a mkv
        mov mp3 mp4 npy npz o odp ods odt ogg otf parquet pdf pkl png ppt pptx pyc rar so sqlite tar tgz tif tiff ttf
        wasm wav webm webp whl woff woff2 xls xlsm xlsx xz zip zst
    """,
}
_FORMS = {ending: form for form, endings in _ENDINGS.items() for ending in endings.split()}
# The endings that are not also the name of their language.
_LANGUAGES = {
    "cc": "cpp",
    "cs": "csharp",
    "h": "c",
    "hpp": "cpp",
    "htm": "html",
    "ipynb": "json",
    "jsonl": "json",
    "kt": "kotlin",
    "mjs": "js",
    "patch": "diff",
    "rb": "ruby",
    "rs": "rust",
    "svg": "xml",
}


def ending_of(name: str) -> str:
    return name.rpartition(".")[2].strip().lower() if "." in name else ""


def form_of(name: str) -> Form:
    """Returns how a file of this name is previewed, unless it is an image."""
    return _FORMS.get(ending_of(name), "text")


def language_of(name: str) -> str:
    ending = ending_of(name)
    return _LANGUAGES.get(ending, ending)


def text_of(start: bytes, *, is_whole: bool) -> str | None:
    """Returns the start of a file as text, or None if it is binary or in an unknown encoding."""
    try:
        return start_as_text(start, is_whole=is_whole)
    except UnicodeDecodeError:
        return None


def first_lines(text: str, *, is_whole: bool) -> tuple[list[str], bool]:
    """Returns the lines to show, and whether they are all of the file. Only a first line is ever shown in part."""
    lines = with_plain_line_ends(text).split("\n")
    if not lines[-1] or (not is_whole and len(lines) > 1):
        del lines[-1]
    return lines[:PREVIEW_LINES], is_whole and len(lines) <= PREVIEW_LINES
