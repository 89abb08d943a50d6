"""Reads a Word document as Markdown with anydoc, and adds what that leaves out: headers, footers and comments."""

import io
import re
from zipfile import ZipFile

import anydoc
from lxml import etree

from orchestra.core.text.counts import counted
from orchestra.host.documents.errors import Unreadable

_PARSER = etree.XMLParser(resolve_entities=False)
_CONTENT = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml")
_MARGINS = re.compile(r"word/(header|footer)\d*\.xml")
_NOT_READ = {"picture": r"word/media/.+", "embedded file": r"word/embeddings/.+"}


def read(data: bytes) -> str:
    notes, around, has_changes = ["Word document."], [], False
    with ZipFile(io.BytesIO(data)) as archive, ZipFile(marked := io.BytesIO(), "w") as copy:
        for name in (names := archive.namelist()):
            part = archive.read(name)
            if _CONTENT.fullmatch(name):
                tree = etree.fromstring(part, _PARSER)
                has_changes |= next(tree.iter("{*}ins", "{*}del", "{*}moveTo"), None) is not None
                part = _with_marked_exponents(tree)
            elif (margin := _MARGINS.fullmatch(name)) and (text := _plain(etree.fromstring(part, _PARSER))):
                around.append(f"[Page {margin[1]}: {text}]")
            elif name == "word/comments.xml":
                around += map(_comment, etree.fromstring(part, _PARSER).iter("{*}comment"))
            copy.writestr(name, part)
    if has_changes:
        notes.append("It has tracked changes, and is shown as if all were accepted.")
    for noun, pattern in _NOT_READ.items():
        if number := sum(bool(re.fullmatch(pattern, name)) for name in names):
            notes.append(f"Not read: {counted(number, noun)}.")
    try:
        body = anydoc.to_markdown_bytes(marked.getvalue(), "docx")
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"The document is too large: it passes its reader's limit {error.limit}.") from None
    return "\n\n".join([f"[{' '.join(notes)}]", body.strip(), *dict.fromkeys(around)])


def _with_marked_exponents(tree: etree._Element) -> bytes:
    """Puts ^ before raised numbers, or ten squared would read as 102."""
    for position in tree.iter("{*}vertAlign"):
        is_raised = "superscript" in position.attrib.values()
        text = position.getparent().getparent().find("{*}t")
        if is_raised and text is not None and re.match(r"[-\u2212]?\d", text.text or ""):
            text.text = f"^{text.text}"
    return bytes(etree.tostring(tree))


def _plain(element: etree._Element) -> str:
    # A text box is stored twice, the second time for older programs.
    etree.strip_elements(element, "{*}Fallback", "{*}moveFrom")
    pieces = (each.text or " " for each in element.iter("{*}t", "{*}p", "{*}tab", "{*}br"))
    return " ".join("".join(pieces).split())


def _comment(comment: etree._Element) -> str:
    author = next((value for name, value in comment.attrib.items() if name.endswith("}author")), "someone")
    return f"[Comment by {author}: {_plain(comment)}]"
