"""Reads a PDF's text with PDFium, page by page, and says which pages are scanned."""

import ctypes
import sys
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from orchestra.host.documents.errors import Unreadable
from orchestra.host.documents.formats.wording import counted, ranges

# The width that one character of the output stands for, when a table's cells are put under each other.
_COLUMN_POINTS = 5
_MOST_COLUMNS = 400
# A scan may carry a little real text, such as a page number or a scanner's stamp.
_STAMP_CHARS = 200
_EXPONENT = "0123456789-\u2212"
_NO_OCR = "Text in pictures is not read"


def read(data: bytes) -> str:
    document = _opened(data)
    document.init_forms()
    pages, scanned, has_text = [], [], False
    for number in range(1, len(document) + 1):
        page, comments = _flattened(document, number - 1)
        text, share = _text_of(page), _share_of_pictures(page)
        letters = len("".join(text.split()))
        if (share > 0.5 and letters < _STAMP_CHARS) or (not letters and any(page.get_objects())):
            scanned.append(number)
            note = ": scanned or a picture, which is not read"
        elif text.count("\ufffd") > letters / 10:
            note = ": a font does not say which letters it draws, so this text is not reliable"
        else:
            note = ", whose pictures are not read" if share > 0.05 else ""
        has_text = has_text or letters > 0
        pages.append("\n".join(filter(None, [f"[Page {number}{note}]", text, *comments])))
        page.close()
    if scanned and not has_text:
        raise Unreadable(
            f"The PDF is scanned: it has {counted(len(pages), 'page')} and no text, only pictures. {_NO_OCR}. "
            "Ask for a copy with text (OCR), or for the pages as images."
        )
    notes = [f"PDF, {counted(len(pages), 'page')}."]
    if scanned:
        notes.append(f"Scanned pages: {ranges(scanned)}. {_NO_OCR}, so do not guess at it.")
    if files := document.count_attachments():
        notes.append(f"Not read: {counted(files, 'embedded file')}.")
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        notes.append("It is an XFA form, whose fields are not read.")
    return "\n\n".join([f"[{' '.join(notes)}]", *pages])


def _opened(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("The PDF is encrypted with a password. Ask for a copy without one.") from None
        raise Unreadable("The PDF is damaged, and cannot be read.") from None


def _flattened(document: pdfium.PdfDocument, index: int) -> tuple[pdfium.PdfPage, list[str]]:
    """Returns a page whose content includes what was typed into its form fields or onto it, and its comments."""
    page, comments = document[index], []
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        if line := _line_for(document, annotation):
            comments.append(line)
        raw.FPDFPage_CloseAnnot(annotation)
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) != raw.FLATTEN_SUCCESS:
        return page, comments
    page.close()
    return document[index], comments


def _line_for(document: pdfium.PdfDocument, annotation: Any) -> str:
    """Returns a line for a comment or a ticked box, whose meaning is not in the text that they draw."""
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if kind == raw.FPDF_ANNOT_WIDGET and raw.FPDFAnnot_IsChecked(document.formenv, annotation):
        name = _string(partial(raw.FPDFAnnot_GetFormFieldName, document.formenv, annotation))
        return f"[Ticked: {name} = {_string(partial(raw.FPDFAnnot_GetStringValue, annotation, b'AS'))}]"
    if kind in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
        return ""
    text = _string(partial(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"))
    return text and f"[Comment: {' '.join(text.split())}]"


def _string(fill: Callable[[Any, int], int]) -> str:
    """Calls one of PDFium's functions that fill a buffer with UTF-16, first for the size and then for the text."""
    buffer = (ctypes.c_ushort * (fill(None, 0) // 2))()
    fill(buffer, ctypes.sizeof(buffer))
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")


def _share_of_pictures(page: pdfium.PdfPage) -> float:
    area = 0.0
    for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = picture.get_bounds()
        area += (right - left) * (top - bottom)
    return float(area / max(page.get_width() * page.get_height(), 1))


def _text_of(page: pdfium.PdfPage) -> str:
    """Returns a page's text in reading order. After a wide gap a word keeps its column, so empty cells show."""
    letters = page.get_textpage()
    lines, line, before = [], "", None
    for index in range(letters.count_chars()):
        letter = _letter(raw.FPDFText_GetUnicode(letters, index))
        if letter.endswith("\n"):
            lines.append((line + letter).rstrip())
            line, before = "", None
        elif letter in ("", " "):
            line += letter
        else:
            left, bottom, right, top = letters.get_charbox(index, loose=True)
            if before:
                its_bottom, its_right, its_height = before
                if left - its_right > its_height:
                    line = f"{line.rstrip()}  ".ljust(min(round(left / _COLUMN_POINTS), _MOST_COLUMNS))
                elif letter in _EXPONENT and top - bottom < its_height * 0.8 and bottom > its_bottom + its_height / 4:
                    line += "^"
            line, before = line + letter, (bottom, right, top - bottom)
    text = "\n".join([*lines, line]).strip("\n")
    # PDFium gives a character outside the basic plane as two halves.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _letter(code: int) -> str:
    # PDFium's mark for a hyphen at the end of a line.
    if code == 2:
        return "-\n"
    letter = chr(code) if code <= sys.maxunicode else "\ufffd"
    return {"\r": "", "\n": "\n", "\t": " "}.get(letter, "\ufffd" if unicodedata.category(letter) == "Cc" else letter)
