"""Reads the body of a post to an incoming webhook. Whatever its message leaves out is in the file that goes with it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from email.message import Message
from urllib.parse import unquote_plus

from orchestra.core import limits
from orchestra.core.errors import Invalid
from orchestra.core.text.encodings import encoding_of, known_encoding
from orchestra.core.text.sizes import left_out
from orchestra.core.webhooks import slack_format
from orchestra.core.webhooks.forge_events import event_of, summary_of
from orchestra.core.webhooks.json_outline import outline

# Of a text that is too long to post, this much of each end is posted.
_END_CHARS = 2_000
# Reading Slack's blocks is slow, and Slack itself takes far less than this.
_SLACK_CHARS = 256 * 1024


@dataclass(frozen=True)
class BodyFile:
    name: str
    media_type: str
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class Post:
    text: str
    # The whole body, as UTF-8 and without a form's encoding, so that agents can read it and an erasure can search it.
    file: BodyFile | None = None
    # The parsed body, if it is JSON, and the type of a forge's event.
    data: object = field(default=None, repr=False)
    event: str | None = None


def read_post(body: bytes, headers: Mapping[str, str]) -> Post:
    """Returns what to post for a request, or raises `Invalid`. The headers' names must be in lower case."""
    header = Message()
    header["Content-Type"] = headers.get("content-type", "")
    charset = _charset(body, header)
    try:
        text, is_json = _unwrapped(body.decode(charset).removeprefix("\ufeff"), header.get_content_subtype(), charset)
    except UnicodeDecodeError:
        post = Post(_undecodable(body, charset))
    else:
        post = _from_text(text, headers, is_json=is_json)
    # Neither a NUL nor half a surrogate pair can be stored, and a log that holds one should still arrive.
    text = re.sub("[\0\ud800-\udfff]", "\ufffd", post.text).replace("\r\n", "\n").strip()
    if not text:
        raise Invalid('the body has no text. Send plain text, any JSON, or {"text": "…"}')
    return replace(post, text=text)


def _charset(body: bytes, header: Message) -> str:
    """Returns what the byte-order mark says, else what the header says, else UTF-8."""
    named = header.get_content_charset()
    try:
        return encoding_of(body, named and known_encoding(named)).name
    except ValueError:
        raise Invalid(f"the charset {str(named)[:40]!r} is unknown; send UTF-8") from None


def _undecodable(body: bytes, charset: str) -> str:
    """Decodes a body with its invalid bytes escaped, and appends an explanation.

    Refusing the body would lose the alert in it, because few senders show a refusal to anyone.
    """
    cause = f"is not {charset.upper()}. Send UTF-8, or name the charset in Content-Type"
    start = body[: limits.MESSAGE_CHARS].decode(charset, "backslashreplace").strip()
    text = start + f"\n\n[Bytes show as \\xNN because this post {cause}.]"
    if max(len(text), len(body)) > limits.MESSAGE_CHARS:
        raise Invalid(f"the body {cause}")
    return text


def _unwrapped(text: str, subtype: str, charset: str) -> tuple[str, bool]:
    """Returns a body without a form's encoding, and whether the sender says that it is JSON."""
    # curl labels any body as a form by default, so only the `payload` field of Slack and the forges is parsed as one.
    # With an `&`, either there are more fields, or one in the JSON was not escaped.
    if subtype == "x-www-form-urlencoded" and text.startswith("payload=") and "&" not in text.rstrip("&"):
        return _unquoted(text.removeprefix("payload=").rstrip("&"), charset), True
    return text, subtype.endswith("json")


def _unquoted(text: str, charset: str) -> str:
    """Decodes a form's value in parts, since the library makes an object for each escape. A `+` is a safe cut."""
    parts, start = [], 0
    while start < len(text):
        cut = re.compile(r"\+|%2[2C]", re.IGNORECASE).search(text, start + 64 * 1024)
        end = cut.start() if cut else len(text)
        parts.append(unquote_plus(text[start:end], charset, "strict"))
        start = end
    return "".join(parts)


def _from_text(text: str, headers: Mapping[str, str], *, is_json: bool) -> Post:
    # Parsing holds up the whole server, for a time that grows with the number of values.
    is_parsable = sum(map(text.count, ",[{")) <= limits.WEBHOOK_JSON_VALUES
    if is_parsable and text.strip() and (is_json or text.lstrip().startswith("{")):
        try:
            return _from_json(text, headers)
        except (ValueError, ArithmeticError, RecursionError) as error:
            if is_json:
                cause = "it nests too deeply" if isinstance(error, RecursionError) else error
                raise Invalid(f"the body is not valid JSON: {cause}. Send other text as text/plain") from None
    return _whole_if_short(text, _file("body", text, is_json=is_json))


def _from_json(text: str, headers: Mapping[str, str]) -> Post:
    data = json.loads(text)
    event = event_of(headers, data)
    file, event_type = _file(event.type if event else "body", text, is_json=True), event.type if event else None
    # Gitea can send Slack's format, and then still names its event.
    if (words := _words_of(data, text)) is not None and (words or not event):
        return replace(_whole_if_short(words, file), data=data, event=event_type)
    return Post(summary_of(event, data) if event else _shortened(data, text), file, data, event_type)


def _words_of(data: object, text: str) -> str | None:
    """Returns the words of JSON that is only a message: a string, or one that was written for Slack."""
    if isinstance(data, str):
        return data
    if not (isinstance(data, dict) and slack_format.is_message(data)):
        return None
    if len(text) > _SLACK_CHARS and (data.get("blocks") or data.get("attachments")):
        return None
    if not _parses_exactly(data, text):
        return None
    words = slack_format.text_of(data)
    return words if words or not any(data.values()) else None


def _shortened(data: object, text: str) -> str:
    if len(text := text.strip()) <= limits.WEBHOOK_JSON_CHARS:
        indented = json.dumps(data, ensure_ascii=False, indent=2)
        return indented if len(indented) <= limits.WEBHOOK_JSON_CHARS and _parses_exactly(data, text) else text
    lines = outline(data, limits.WEBHOOK_JSON_CHARS) or [text[: limits.WEBHOOK_JSON_CHARS] + "…"]
    return "\n".join(["JSON, shortened:", *lines])


def _whole_if_short(text: str, file: BodyFile) -> Post:
    if len(text := text.strip()) <= limits.WEBHOOK_TEXT_CHARS:
        return Post(text)
    return Post(text[:_END_CHARS] + left_out(len(text) - 2 * _END_CHARS) + text[-_END_CHARS:], file)


def _file(stem: str, text: str, *, is_json: bool) -> BodyFile:
    name, media_type = (f"{stem}.json", "application/json") if is_json else (f"{stem}.txt", "text/plain")
    return BodyFile(name, media_type, text.encode(errors="replace"))


def _parses_exactly(data: object, text: str) -> bool:
    """Whether parsing lost nothing. It keeps only the last of two equal keys, and rounds a long fraction."""
    return _exactly(json.dumps(data)) == _exactly(text)


def _exactly(text: str) -> object:
    return json.loads(text, parse_float=Decimal, parse_constant=str, object_pairs_hook=list)
