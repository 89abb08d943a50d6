"""Converts the body of a post to an incoming webhook into a message's text, without silently dropping any of it."""

import json
import re
from decimal import Decimal
from email.message import Message
from urllib.parse import parse_qsl

from orchestra.core import limits
from orchestra.core.errors import Invalid
from orchestra.core.text.encodings import encoding_of, known_encoding
from orchestra.core.webhooks import slack_format


def text_of(body: bytes, content_type: str) -> str:
    header = Message()
    header["Content-Type"] = content_type
    charset = _charset(body, header)
    try:
        text = _unwrapped(body.decode(charset).removeprefix("\ufeff"), header.get_content_subtype(), charset)
    except UnicodeDecodeError:
        text = _undecodable(body, charset)
    # Neither a NUL nor half a surrogate pair can be stored, and a log that holds one should still arrive.
    text = re.sub("[\0\ud800-\udfff]", "\ufffd", text).replace("\r\n", "\n").strip()
    if not text:
        raise Invalid('the body has no text. Send plain text, any JSON, or {"text": "…"}')
    return text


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
    text = body.decode(charset, "backslashreplace").strip() + f"\n\n[Bytes show as \\xNN because this post {cause}.]"
    if len(text) > limits.MESSAGE_CHARS:
        raise Invalid(f"the body {cause}")
    return text


def _unwrapped(text: str, subtype: str, charset: str) -> str:
    is_json = subtype.endswith("json")
    # curl labels any body as a form by default, so only Slack's `payload` field is parsed as one.
    if subtype == "x-www-form-urlencoded" and text.startswith("payload="):
        fields = parse_qsl(text, keep_blank_values=True, encoding=charset, errors="strict")
        if len(fields) > 1:
            # Either there are more fields, or an `&` in the JSON was not escaped.
            return text
        text, is_json = fields[0][1], True
    if text.strip() and (is_json or text.lstrip().startswith("{")):
        try:
            return _from_json(text)
        except (ValueError, ArithmeticError, RecursionError) as error:
            if is_json:
                raise Invalid(f"the body is not valid JSON: {error}. Send other text as text/plain") from None
    return text


def _from_json(text: str) -> str:
    value = json.loads(text)
    if isinstance(value, str):
        return value
    # Parsing keeps only the last of two equal keys, and rounds a long fraction.
    if _exactly(json.dumps(value)) != _exactly(text):
        return text
    if slack_format.is_message(value):
        words = slack_format.text_of(value)
        if words or not any(value.values()):
            return words
    indented = json.dumps(value, ensure_ascii=False, indent=2)
    return indented if len(indented) <= limits.MESSAGE_CHARS else text


def _exactly(text: str) -> object:
    return json.loads(text, parse_float=Decimal, parse_constant=str, object_pairs_hook=list)
