"""Reads a presentation with python-pptx: each slide's text, tables, charts, speaker notes and comments."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pptx
from lxml import etree
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from orchestra.core.text.counts import counted
from orchestra.host.documents.formats.wording import csv_line

_PARSER = etree.XMLParser(resolve_entities=False)
# The parts of a slide that python-pptx does not model, by the end of their relationship's type.
_OTHER_PARTS = {"diagramData": "Diagram", "comments": "Comments"}


def read(data: bytes) -> str:
    slides = pptx.Presentation(io.BytesIO(data)).slides
    texts = ("\n".join(filter(None, _slide(number, slide))) for number, slide in enumerate(slides, 1))
    return "\n\n".join([f"[PowerPoint presentation, {counted(len(slides), 'slide')}.]", *texts])


def _slide(number: int, slide: Any) -> Iterator[str]:
    yield f"[Slide {number}{', hidden' * (slide.element.get('show') in ('0', 'false'))}]"
    yield from _shapes(slide.shapes)
    # python-pptx skips shapes that come with an alternative for older programs, such as those with equations.
    for choice in slide.element.iterfind(".//{*}AlternateContent/{*}Choice"):
        yield _text(choice)
    for link in slide.part.rels.values():
        if (label := _OTHER_PARTS.get(link.reltype.rpartition("/")[2])) and not link.is_external:
            part = etree.fromstring(link.target_part.blob, _PARSER)
            yield f"[{label}: {'; '.join(each.text for each in part.iter('{*}t', '{*}text') if each.text)}]"
    if slide.has_notes_slide:
        shapes = slide.notes_slide.shapes
        others = ("sldNum", "dt", "hdr", "ftr")
        own = (it for it in shapes if not any(ph.get("type") in others for ph in it.element.iter("{*}ph")))
        if notes := "\n".join(filter(None, _shapes(own))):
            yield f"[Speaker notes: {notes}]"


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes)
        elif isinstance(shape, Picture):
            described = shape.element.find(".//{*}cNvPr").get("descr")
            yield f"[A picture, which is not read{f': {described}' if described else ''}]"
        elif not isinstance(shape, GraphicFrame):
            yield _text(shape.element)
        elif shape.has_table:
            yield "[Table]"
            yield from (csv_line(_text(cell) for cell in row.iter("{*}tc")) for row in shape.element.iter("{*}tr"))
        elif shape.has_chart:
            yield from _chart(shape.chart.element)
        elif shape.element.find(".//{*}oleObj") is not None:
            yield "[An embedded file, which is not read]"


def _chart(chart: etree._Element) -> Iterator[str]:
    """Yields the data that a chart has saved. It reads the XML, because python-pptx refuses some kinds of chart."""
    yield f"[Chart: {' '.join(_text(chart).split()) or 'no title'}]"
    for series in chart.iter("{*}ser"):
        name = series.findtext("{*}tx//{*}v") or "values"
        for tag, label in (("cat", "categories"), ("xVal", "x"), ("val", name), ("yVal", name)):
            points = series.findall(f"{{*}}{tag}//{{*}}pt")
            values: dict[int, str] = {}
            for point in points:
                values.setdefault(int(point.get("idx")), point.findtext("{*}v"))
            if values:
                yield csv_line([label, *(values.get(index, "") for index in range(max(values) + 1))])


def _text(element: etree._Element) -> str:
    return "\n".join("".join(map(_run, each.iter("{*}t", "{*}br"))) for each in element.iter("{*}p")).strip()


def _run(piece: etree._Element) -> str:
    """Returns a run's text or a line break. A raised number gets ^ before it, or ten squared would read as 102."""
    if etree.QName(piece).localname == "br":
        return "\n"
    text, style = piece.text or "", piece.getparent().find("{*}rPr")
    is_raised = style is not None and re.match(r"[1-9]", style.get("baseline", ""))
    return f"^{text}" if is_raised and re.match(r"[-\u2212]?\d", text) else text
