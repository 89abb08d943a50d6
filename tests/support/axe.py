"""Runs axe-core in a page."""

from pathlib import Path

import pytest

AXE = Path(__file__).parents[2] / ".venv/node/node_modules/axe-core/axe.min.js"
WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}

_FAULTS = """async (exclude) => {
  const { violations } = await axe.run({ exclude }, { resultTypes: ["violations"], preload: false });
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.target}: ${node.failureSummary}`));
}"""


def serious_faults(page, looks=(("light", WIDE), ("dark", PHONE)), leaving_out=()):
    """Looks at a page as it stands: light and wide, then dark on a phone, or the other way round."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed; run scripts/prepare-node")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    page.evaluate("document.querySelectorAll('main details:not([data-load])').forEach((it) => it.open = true)")
    faults = []
    for scheme, size in looks:
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        page.set_viewport_size(size)
        faults.extend(f"{page.url} {scheme}: {fault}" for fault in page.evaluate(_FAULTS, list(leaving_out)))
    return faults
