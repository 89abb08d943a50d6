"""What each kind of document reads as. These run the readers in this process, and `test_convert.py` confined."""

from datetime import datetime, timedelta
from io import BytesIO

import openpyxl
import pptx
import pypdfium2
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from orchestra.host.documents.errors import Unreadable
from orchestra.host.documents.formats import excel, pdf, powerpoint, word
from support.samples.documents import edited, sample
from support.samples.images import image

SHEET = "xl/worksheets/sheet1.xml"


def saved(document):
    document.save(data := BytesIO())
    return data.getvalue()


def starts_of(text, *words):
    return [next(line.index(word) for line in text.splitlines() if word in line) for word in words]


def test_word_gives_its_tables_notes_margins_boxes_and_comments_and_no_deleted_text():
    assert word.read(sample("report.docx")).split("\n\n") == [
        "[Word document. It has tracked changes, and is shown as if all were accepted.]",
        "# Sales report",
        "Besançon grew by 12 %.[^1]",
        "Pay within sixty days.",
        "| Town | Spring | Autumn |\n| --- | --- | --- |\n| Orléans | 120 | 135 |\n| Nîmes |  | 40 |",
        "The floor is 80 m^2.",
        "Closed on Mondays",
        "[^1]: Before returns.",
        "[Page header: Draft for the board]",
        "[Page footer: Prices exclude tax]",
        "[Comment by Bob: Ask the lawyer.]",
    ]


def test_a_workbook_gives_every_sheet_and_row_with_exact_values():
    assert excel.read(sample("sales.xlsx")).splitlines() == [
        '[Excel workbook, 2 sheets: "Sales", 4 rows by 5 columns; "Rates" (hidden), 1 row by 2 columns.]',
        "",
        '[Sheet "Sales"]',
        "[Merged cells, each with its value in the first: A1:B1]",
        "[Hidden rows, included here: 3]",
        "[Comment on A3: Shop closed]",
        '[Number formats: #,##0" €" in E]',
        "row,A,B,C,D,E",
        "1,Place,,Day,Share,Total",
        '2,"Bourg, Ain",01000,2026-03-04,7.5%,1234.56',
        "3,Nîmes,007,,,40",
        "5,Sum,,,#DIV/0!,1274.56",
        "",
        '[Sheet "Rates" (hidden)]',
        "row,A,B",
        "1,Discount,0.3",
    ]


@pytest.mark.parametrize("size", [b"A1", b"A1:XFD1048576"])
def test_a_sheets_stated_size_is_not_believed(size):
    wrong = edited("sales.xlsx", SHEET, b'<dimension ref="A1:E5"', b'<dimension ref="%s"' % size)
    assert excel.read(wrong) == excel.read(sample("sales.xlsx"))


def test_a_formula_that_was_never_calculated_is_neither_empty_nor_zero():
    (book := openpyxl.Workbook()).active.append([1, "=A1*2"])
    assert excel.read(saved(book)).endswith("\n1,1,[formula with no saved value: =A1*2]")
    placeholder = edited("sales.xlsx", SHEET, b"<v>1274.56</v>", b"<v>0</v>")
    assert "#DIV/0!,0\n" in excel.read(placeholder)
    asks_for_it = edited(placeholder, "xl/workbook.xml", b"<calcPr ", b'<calcPr fullCalcOnLoad="1" ')
    assert "#DIV/0!,[formula with no saved value: =SUM(E2:E3)]" in excel.read(asks_for_it)


def test_times_and_numbers_read_the_same_in_a_workbook_that_counts_days_from_1904():
    (book := openpyxl.Workbook()).epoch = datetime.fromisoformat("1904-01-01")
    book.active.append([datetime.fromisoformat("2026-03-04 09:30"), timedelta(hours=36), 0.1 + 0.2, True, 7])
    book.active["E1"].number_format = '0"%"'
    assert excel.read(saved(book)).endswith("\n1,2026-03-04 09:30:00,36:00:00,0.3,TRUE,7")


def test_a_raised_number_in_a_cell_is_marked():
    raised = b'<r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>2</t></r>'
    styled = edited("sales.xlsx", "xl/sharedStrings.xml", b'<t xml:space="preserve">Discount</t>', raised)
    assert excel.read(styled).endswith("\n1,10^2,0.3")


def test_slides_give_their_groups_tables_and_speaker_notes():
    assert powerpoint.read(sample("talk.pptx")).split("\n\n") == [
        "[PowerPoint presentation, 2 slides.]",
        "[Slide 1]\nPlan for spring\nOpen in Orléans\n[Speaker notes: Mention the lease.]",
        "[Slide 2, hidden]\n[Table]\nRent,900",
    ]


def test_a_slides_chart_gives_its_data_and_a_picture_is_said_to_be_unread():
    talk, data = pptx.Presentation(), CategoryChartData()
    data.categories = ["May", "June", "July"]
    data.add_series("Rent", [1, None, 3])
    shapes = talk.slides.add_slide(talk.slide_layouts[6]).shapes
    shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data)
    shapes.add_picture(BytesIO(image()), 0, 0)
    assert "categories,May,June,July\nRent,1,,3\n[A picture, which is not read" in powerpoint.read(saved(talk))


def test_a_pdf_gives_its_text_and_a_number_stays_under_its_heading():
    text = pdf.read(sample("report.pdf"))
    assert text.startswith("[PDF, 1 page.]\n\n[Page 1]\n")
    for words in ("Besançon grew", "80 m^2.\n", "Before returns.", "Closed on Mondays", "[Comment: Ask the lawyer.]"):
        assert words in text
    assert len(set(starts_of(text, "Autumn", "135", "40"))) == 1


def test_a_table_on_a_turned_page_keeps_its_columns():
    page = (document := pypdfium2.PdfDocument(sample("report.pdf")))[0]
    for each in page.get_objects():
        each.transform(pypdfium2.PdfMatrix().rotate(90, ccw=True).translate(page.get_height(), 0))
    page.gen_content()
    page.set_mediabox(0, 0, page.get_height(), page.get_width())
    page.set_rotation(90)
    assert len(set(starts_of(pdf.read(saved(document)), "Autumn", "135", "40"))) == 1


def test_a_scanned_pdf_says_so_and_a_partly_scanned_one_says_where():
    with pytest.raises(Unreadable, match="is scanned: it has 1 page and no text"):
        pdf.read(scan := image("PDF", (600, 800)))
    mixed = pypdfium2.PdfDocument(sample("report.pdf"))
    mixed.import_pages(pypdfium2.PdfDocument(scan), [0, 0])
    mixed.new_page(600, 800)
    text = pdf.read(saved(mixed))
    assert text.startswith("[PDF, 4 pages. Scanned pages: 2-3.") and "Besançon" in text
    assert text.endswith("[Page 3: scanned or a picture, which is not read]\n\n[Page 4]")


def test_a_pdf_with_a_password_and_a_damaged_one_say_so():
    with pytest.raises(Unreadable, match="encrypted with a password"):
        pdf.read(sample("locked.pdf"))
    with pytest.raises(Unreadable, match="damaged"):
        pdf.read(sample("report.pdf")[:500])
