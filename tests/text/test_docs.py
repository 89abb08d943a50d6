"""The manual's links lead somewhere, and the README's contents table lists every page."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted((ROOT / "docs").glob("*.md"))
MARKDOWN = MarkdownIt("commonmark").enable("table")


def links_in(text):
    """The targets of links and pictures, whether written in Markdown or in HTML."""
    return re.findall(r'<(?:a|img|source) [^>]*?(?:href|src|srcset)="([^"]+)"', MARKDOWN.render(text))


def anchors_in(page):
    """The anchor that GitHub gives each heading."""
    tokens = MARKDOWN.parse(page.read_text())
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    address = urlsplit(link)
    target = page.parent / unquote(address.path) if address.path else page
    return target.exists() and (not address.fragment or address.fragment in anchors_in(target))


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *PAGES], ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    relative = [link for link in links_in(page.read_text()) if not urlsplit(link).scheme]
    assert [link for link in relative if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    contents = (ROOT / "README.md").read_text().partition("\n## Manual\n")[2]
    assert {f"docs/{page.name}" for page in PAGES} - set(links_in(contents)) == set()
