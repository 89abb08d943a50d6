"""Reads what openpyxl leaves out when it streams a sheet. Loading a sheet whole would take many times the memory."""

from collections import defaultdict
from zipfile import ZipFile

from lxml import etree
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils import coordinate_to_tuple, get_column_letter

from orchestra.host.documents.formats.wording import ranges


class SheetDetails:
    """A sheet's merged cells, hidden rows and columns, comments, and formulas that were never calculated.

    `is_uncalculated` is whether the workbook asks to be calculated when opened. Its writer then saves 0 for a formula.
    """

    def __init__(self, archive: ZipFile, path: str, *, is_uncalculated: bool) -> None:
        # The formulas by row and column. One that is shared with an earlier cell has no text.
        self.uncalculated = defaultdict[int, dict[int, str]](dict)
        self._archive, self._path, self._is_uncalculated = archive, path, is_uncalculated
        self._merged: list[str] = []
        self._hidden_rows: list[int] = []
        self._hidden_columns: list[str] = []
        self._scan()

    def notes(self) -> list[str]:
        facts = {
            "Merged cells, each with its value in the first": ", ".join(self._merged),
            "Hidden rows, included here": ranges(self._hidden_rows),
            "Hidden columns, included here": ", ".join(self._hidden_columns),
        }
        return [f"[{label}: {text}]" for label, text in facts.items() if text] + self._about_other_parts()

    def _scan(self) -> None:
        row = 0
        with self._archive.open(self._path) as source:
            tags = ("{*}row", "{*}col", "{*}mergeCell")
            for _, element in etree.iterparse(source, tag=tags, resolve_entities=False):
                is_hidden = element.get("hidden") in ("1", "true")
                match etree.QName(element).localname:
                    case "row":
                        row = int(float(element.get("r", row + 1)))
                        self._hidden_rows += [row] * is_hidden
                        for formula in element.iter("{*}f"):
                            self._check_formula(row, formula)
                    case "col" if is_hidden:
                        ends = (get_column_letter(int(element.get(end))) for end in ("min", "max"))
                        self._hidden_columns.append("-".join(dict.fromkeys(ends)))
                    case "mergeCell":
                        self._merged.append(element.get("ref"))
                element.clear()

    def _check_formula(self, row: int, formula: etree._Element) -> None:
        cell = formula.getparent()
        value = cell.findtext("{*}v")
        is_empty_text = value == "" and cell.get("t") == "str"
        if (not value and not is_empty_text) or (value == "0" and self._is_uncalculated):
            column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else cell.getparent().index(cell) + 1
            self.uncalculated[row][column] = formula.text or ""

    def _about_other_parts(self) -> list[str]:
        if (listing := get_rels_path(self._path)) not in self._archive.namelist():
            return []
        notes = []
        for link in get_dependents(self._archive, listing):
            if link.Type.endswith("/comments"):
                for comment in self._part(link.target).iter("{*}comment"):
                    text = "".join(each.text or "" for each in comment.iter("{*}t"))
                    notes.append(f"[Comment on {comment.get('ref')}: {' '.join(text.split())}]")
            elif link.Type.endswith("/drawing"):
                drawing = self._part(link.target)
                paragraphs = ("".join(each.text or "" for each in it.iter("{*}t")) for it in drawing.iter("{*}p"))
                notes += [f"[Text box: {text}]" for text in paragraphs if text.strip()]
                if next(drawing.iter("{*}pic", "{*}graphicFrame"), None) is not None:
                    notes.append("[Its charts and pictures are not read]")
        return notes

    def _part(self, path: str) -> etree._Element:
        return etree.fromstring(self._archive.read(path), etree.XMLParser(resolve_entities=False))
