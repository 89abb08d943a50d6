"""`read_attachment`, `view_image` and `read_file` of a document, on a real host."""

import json

import pytest

from orchestra.host.documents import convert, pages
from orchestra.host.tools import reading
from orchestra.protocol.history import Attached
from orchestra.protocol.tool_calls import RESULT
from orchestra.protocol.turns import CALL, CallAnswer
from support.agent_session import require_sandbox
from support.fakes import provider_formats as formats
from support.fakes.fake_server import model
from support.samples.attachments import PHOTO, PICTURE, serve_files
from support.samples.documents import sample

pytestmark = pytest.mark.anyio

REPORT = Attached(id=2, name="report.docx", media_type="", size=len(sample("report.docx")))


@pytest.fixture
async def turn(link, provider):
    """Runs a model's turn with these calls, and returns their results."""

    async def allow(report):
        files = {file.id: file for file in (PHOTO, REPORT)}
        return CallAnswer(go_on=True, attachment=files.get(json.loads(report.call.arguments).get("id")))

    async def run(number, tool, *calls):
        steps = [formats.chat(calls=[(f"c{number}{n}", tool, json.dumps(each))]) for n, each in enumerate(calls)]
        provider.will(*steps, formats.chat("Done."))
        await link.take(number)
        return [report.result for report in link.all(RESULT)[-len(calls) :]]

    link.answers[CALL.name] = allow
    serve_files(link, {PHOTO: PICTURE, REPORT: sample("report.docx")})
    await link.start(model(provider.url))
    return run


@pytest.fixture
def workspace(tmp_path):
    require_sandbox()
    (folder := tmp_path / "workspaces/dev").mkdir(parents=True)
    return folder


async def test_a_document_is_converted_once_for_its_pages_and_its_text_goes_with_the_turn(turn, monkeypatch):
    converted = []

    async def counting(data, **about):
        converted.append(about["name"])
        return await convert.bytes_to_text(data, **about)

    monkeypatch.setattr(reading, "bytes_to_text", counting)
    monkeypatch.setattr(pages, "PAGE_CHARS", 200)
    first, second = await turn(1, "read_attachment", {"id": 2}, {"id": 2, "offset": 200})
    assert "Besançon" in first.text and "Read on with offset=" in first.text and "Nîmes" in second.text
    assert len(converted) == 1
    await turn(2, "read_attachment", {"id": 2})
    assert len(converted) == 2


async def test_an_attached_image_comes_back_as_an_image_and_a_removed_file_as_an_error(turn, link, provider):
    serve_files(link, {PHOTO: PICTURE})
    _, gone = await turn(1, "read_attachment", {"id": 1}, {"id": 2})
    assert "image_url" in json.dumps(provider.requests[1].body["messages"][-1])
    assert gone.is_error and "removed from the channel" in gone.text


async def test_a_model_sees_an_image_of_the_workspace_and_none_outside_it(turn, provider, workspace, tmp_path):
    for path in (workspace / "chart.png", tmp_path / "outside.png"):
        path.write_bytes(PICTURE)
    (workspace / "link.png").symlink_to(tmp_path / "outside.png")
    (workspace / "chart.svg").write_text("<svg/>")
    _, linked, drawing = await turn(1, "view_image", *({"path": it} for it in ("chart.png", "link.png", "chart.svg")))
    assert json.dumps(provider.requests[-1].body).count("data:image/png") == 1
    assert "outside the workspace" in linked.text and "convert it as PNG" in drawing.text


async def test_read_file_gives_a_documents_lines_and_points_to_view_image(turn, workspace):
    (workspace / "report.docx").write_bytes(sample("report.docx"))
    (workspace / "chart.png").write_bytes(PICTURE)
    line, chart = await turn(1, "read_file", {"path": "report.docx", "offset": 3, "limit": 1}, {"path": "chart.png"})
    assert line.text.startswith("# Sales report\n") and "Read on with offset=4." in line.text
    assert "use `view_image`" in chart.text
