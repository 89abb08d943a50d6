"""The research crew's whole job: a CSV and a PDF go in, and a chart and a report come out."""

import json
import re
from base64 import b64encode
from io import BytesIO

from PIL import Image
from playwright.sync_api import expect

from support.agent_session import require_sandbox
from support.fakes.provider_formats import chat
from support.samples.documents import sample

SALES = "\ufeffVille;Total\r\n" + "Besançon;3\r\nNîmes;1\r\n" * 4000
TOTALS = """awk -F';' 'NR > 1 { sum[$1] += $2 } END { for (town in sum) print "- " town ": " sum[town] }' """


def analysis(png):
    """Returns a command that adds up the attached CSV. It brings its chart, since a sandbox may be unable to draw."""
    report = f"{TOTALS} $(find _attachments -name '*.csv' | head -1) | sort > report.md"
    return f"{report}; echo {b64encode(png).decode()} | base64 -d > chart.png"


def chart():
    image = Image.new("RGB", (360, 120), "white")
    for top, length in ((20, 300), (65, 100)):
        image.paste("teal", (10, top, 10 + length, top + 35))
    image.save(png := BytesIO(), "PNG")
    return png.getvalue()


class Crew:
    """Plays the model for each agent. A step is a reply, or makes one from the ids of the files in the request."""

    def __init__(self, **steps):
        self._steps, self.requests = steps, {handle: [] for handle in steps}

    def __call__(self, request):
        handle = "analyst" if "Compute each figure" in request.raw.decode() else "coordinator"
        self.requests[handle].append(text := request.raw.decode())
        ids = {name: int(id) for id, name in re.findall(r"\[Attachment (\d+): (\S+)", text)}
        step = self._steps[handle].pop(0)
        return step(ids) if callable(step) else step


def call(tool, **arguments):
    return chat(calls=[(f"call_{tool}", tool, json.dumps(arguments))])


def test_a_csv_and_a_pdf_become_a_chart_and_a_report_that_another_member_downloads(site, join, model_endpoint):
    require_sandbox()
    ada, bob = join("ada", admin=True), join("bob")
    form = ada.page.locator("#starter")
    model_endpoint.will(chat("Hello."))
    ada.open("/welcome")
    form.locator("[name=provider]").select_option("openai-compatible")
    form.get_by_label("Model", exact=True).fill("small")
    form.get_by_label("Base URL").fill(model_endpoint.url)
    form.get_by_label("Research crew").check()
    form.get_by_label("The analyst runs commands unasked").check()
    ada.press("Add the crew")
    ada.arrives_at("/channels/research")
    assert site.admin.get("/channels/research")["backstage"] == "members"
    # The files must also reach a member who cannot read the crew's reports.
    site.admin.patch("/channels/research", members=["bob"], backstage="owner")

    crew = Crew(
        coordinator=[
            lambda ids: call("dispatch", agents=["analyst"], instruction="Chart it.", attachments=[*ids.values()]),
            chat("The analyst is on it."),
            lambda ids: call("attach_file", attachment=ids["report.md"]),
            chat("@you Besançon leads.\n\n![Sales by town](chart.png)"),
        ],
        analyst=[
            lambda ids: call("read_attachment", id=ids["report.pdf"]),
            call("shell", command=analysis(chart())),
            call("view_image", path="chart.png"),
            call("attach_file", path="chart.png"),
            chat("The totals are in [the report](report.md)."),
        ],
    )
    model_endpoint.will(*[crew] * 9)
    bob.open("/channels/research")
    with bob.page.expect_file_chooser() as chooser:
        bob.press("Attach files")
    files = {"sales.csv": SALES.encode(), "report.pdf": sample("report.pdf")}
    chooser.value.set_files([{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()])
    expect(bob.page.locator("#uploads bdi")).to_have_count(2)
    bob.say("A chart and a short report from these, please")

    expect(bob.posted.last).to_contain_text("Besançon leads.", timeout=60_000)
    expect(bob.front.locator(".files img").last).to_have_js_property("naturalWidth", 360)
    with bob.page.expect_download() as report:
        bob.page.get_by_role("link", name="Download report.md").click()
    assert report.value.path().read_bytes() == "- Besançon: 12000\n- Nîmes: 4000\n".encode()
    bob.front.locator(".files img").last.click()
    with bob.page.expect_download() as picture:
        bob.page.get_by_role("dialog", name="Preview").get_by_role("link", name="Download").click()
    assert picture.value.path().read_bytes() == chart()

    analyst = crew.requests["analyst"]
    assert "Besançon grew by 12" in analyst[1] and "data:image/" in analyst[3]
    assert "8,001 lines" in analyst[0] and analyst[-1].count("Nîmes;1") < 20
    expect(bob.page.get_by_text("The totals are in")).to_have_count(0)
    expect(ada.page.get_by_text("The totals are in")).to_have_count(1)
