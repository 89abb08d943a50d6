"""Addresses in the plain text of automated posts."""

import re

import pytest

from orchestra.web.filters import with_addresses


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("See https://a.example/x_y?q=1#z.", ["https://a.example/x_y?q=1#z"]),
        ("> http://a.example:3000/1\n(https://b.example), and", ["http://a.example:3000/1", "https://b.example"]),
        ('{"url":"https://a.example/1"}', ["https://a.example/1"]),
        ("javascript:alert(1) javascript:https://a.example ftp://a.example", []),
        ("https://a.example@b.example/ https://a.example\\@b.example", []),
        ("https://a.ex\u0430mple/ https://a.example/\u202egnp.exe https://a.example/cut…", []),
    ],
)
def test_only_whole_web_addresses_become_links(text, links):
    html = with_addresses(text)
    assert re.findall(r'<a href="([^"]*)" [^>]*>\1</a>', html) == links
    assert (html.count("<a"), html.striptags()) == (len(links), " ".join(text.split()))


def test_all_else_stays_text():
    html = with_addresses('<b>https://x</b> https://a.example/?a=1&b="onclick="x')
    assert "<b>" not in html and '"onclick' not in html and "a=1&amp;b=" in html
