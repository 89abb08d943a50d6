"""A reply that is rendered as it grows looks as it would if rendered whole."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestra.text import streaming_markdown
from orchestra.text.markdown import render_markdown
from orchestra.text.streaming_markdown import StreamingMarkdown

NAMES = frozenset({"ada"})
LINES = [
    "Hi @ada",
    "",
    "",
    "",
    "- one",
    "1. two",
    "    code",
    "  more",
    "```",
    "> quote",
    "# Title",
    "|a|",
    "|-|",
    "===",
    "$$",
    "$$",
]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(LINES), min_size=6, max_size=14), st.sampled_from(["\n", "\n\n", "\r\n"]))
@example(["$$", "a", "# b", "$$", "c"], "\n\n")
def test_every_prefix_looks_as_it_would_alone(lines, between):
    text, draft = between.join(lines), StreamingMarkdown()
    for end in range(len(text) + 1):
        assert draft.render(text[:end], NAMES) == render_markdown(text[:end], NAMES)


def test_a_settled_block_is_rendered_once_unless_the_text_or_the_names_change(monkeypatch):
    rendered, draft = [], StreamingMarkdown()
    monkeypatch.setattr(streaming_markdown, "render_markdown", lambda text, _: rendered.append(text) or text)
    draft.render("First.\n\nSec", NAMES)
    assert draft.render("First.\n\nSecond.", NAMES) == "First.\n\nSecond."
    draft.render("First.\n\nSecond.", frozenset())
    assert draft.render("Again", frozenset()) == "Again"
    assert rendered == ["First.\n\n", "Sec", "Second.", "First.\n\n", "Second.", "Again"]
