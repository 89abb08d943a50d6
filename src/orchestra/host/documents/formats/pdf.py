"""Reads a PDF's text with PDFium, page by page, and says which pages are scanned."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from orchestra.core.text.counts import counted
from orchestra.host.documents.errors import Unreadable
from orchestra.host.documents.formats.pdf_lines import text_of
from orchestra.host.documents.formats.wording import ranges

# A scan may carry a little real text, such as a page number or a scanner's stamp.
_STAMP_CHARS = 200
_NO_OCR = "Text in pictures is not read"


def read(data: bytes) -> str:
    document = _opened(data)
    document.init_forms()
    pages, scanned, has_text = [], [], False
    for number in range(1, len(document) + 1):
        page, comments = _flattened(document, number - 1)
        text, share = text_of(page), _share_of_pictures(page)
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
    page, comments = document[index], list[str]()
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        if (line := _line_for(document, annotation)) and line not in comments:
            comments.append(line)
        raw.FPDFPage_CloseAnnot(annotation)
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) != raw.FLATTEN_SUCCESS:
        return page, comments
    page.close()
    return document[index], comments


def _line_for(document: pdfium.PdfDocument, annotation: Any) -> str:
    """Returns a line for a comment or a filled form field. What a field draws is not next to its label in the text."""
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if kind == raw.FPDF_ANNOT_WIDGET:
        name = _string(partial(raw.FPDFAnnot_GetFormFieldName, document.formenv, annotation))
        value = _string(partial(raw.FPDFAnnot_GetFormFieldValue, document.formenv, annotation))
        return value and f"[Field {name}: {value}]"
    if kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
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
