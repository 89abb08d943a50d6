"""What a quote shows of its original."""

from orchestra.core.markdown import markdown_parser
from orchestra.core.sizes import one_line
from orchestra.store.work import Message

_PARSER = markdown_parser()
# Enough for a line, even with long links in it.
_PARSED_CHARS = 1_000


def quoted_line(original: Message) -> str:
    """Its first words without their Markdown, or else the name of its first file."""
    if original.redacted_by:
        return "This message was redacted."
    return first_words(original.text) or next((str(file["name"]) for file in original.attachments or ()), "")


def first_words(markdown: str) -> str:
    """How a text begins, in one line and without its Markdown."""
    blocks = [
        "".join(" " if piece.tag == "br" else piece.content for piece in block.children or [block])
        for block in _PARSER.parse(markdown[:_PARSED_CHARS])
    ]
    return one_line(" ".join(blocks))
