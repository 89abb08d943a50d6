"""Reads what a program posted to a webhook as the text of a message. Nothing that it sent is dropped unseen."""

import codecs
import json
import re
from collections.abc import Iterator
from email.message import Message
from typing import Any
from urllib.parse import parse_qs

from orchestra.core import limits
from orchestra.core.errors import Invalid

# In the order in which Slack shows them.
_SLACK_WORDS = ("pretext", "title", "title_link", "text", "value", "blocks", "elements", "url", "fields", "attachments")
_SLACK_KEYS = {"text", "blocks", "attachments", "channel", "username", "icon_emoji", "icon_url", "mrkdwn", "parse"} | {
    "link_names",
    "thread_ts",
    "unfurl_links",
    "unfurl_media",
}
_SLACK_LINK = re.compile(r"<(https?://[^<>|\s]+)(?:\|([^<>]*))?>")


def text_of(body: bytes, content_type: str) -> str:
    header = Message()
    header["Content-Type"] = content_type
    text = _decoded(body, header.get_content_charset())
    is_json = header.get_content_subtype().endswith("json")
    # curl calls whatever it sends a form, so only Slack's one field is read as such.
    if header.get_content_subtype() == "x-www-form-urlencoded" and text.startswith("payload="):
        text, is_json = parse_qs(text).get("payload", [""])[0], True
    if text.strip() and (is_json or text.lstrip().startswith("{")):
        try:
            text = _from_json(text)
        except (ValueError, RecursionError) as error:
            if is_json:
                raise Invalid(f"the body is not valid JSON: {error}. Send other text as text/plain") from None
    # Neither a NUL nor half a surrogate pair can be stored, and a log that holds one should still arrive.
    text = re.sub("[\0\ud800-\udfff]", "\ufffd", text).replace("\r\n", "\n").strip()
    if not text:
        raise Invalid('the body has no text. Send plain text, any JSON, or {"text": "…"}')
    return text


def _decoded(body: bytes, charset: str | None) -> str:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        charset = "utf-16"
    try:
        return body.decode(charset or "utf-8", "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        raise Invalid(f"the charset {str(charset)[:40]!r} is unknown; send UTF-8") from None


def _from_json(text: str) -> str:
    value = json.loads(text)
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and value.keys() <= _SLACK_KEYS:
        words = "\n".join(map(_without_slack_markup, _slack_words(value)))
        if words or not any(value.values()):
            return words
    indented = json.dumps(value, ensure_ascii=False, indent=2)
    return indented if len(indented) <= limits.MESSAGE_CHARS else text


def _slack_words(part: Any) -> Iterator[str]:
    if isinstance(part, list):
        for each in part:
            yield from _slack_words(each)
    elif isinstance(part, dict):
        said = [words for key in _SLACK_WORDS for words in _slack_words(part.get(key))]
        yield from said or _slack_words(part.get("fallback"))
    elif part not in (None, ""):
        yield str(part)


def _without_slack_markup(text: str) -> str:
    """A link keeps its address in sight."""
    text = _SLACK_LINK.sub(lambda link: f"{link[2]} ({link[1]})" if link[2] else link[1], text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
