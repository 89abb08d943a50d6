"""Reads a message that was written for Slack as plain text, with all its words and links.

Slack keeps adding kinds of blocks. So what is listed here is what may be left out, and an unknown field is kept.
"""

import re
from collections.abc import Iterator
from typing import Any

_CONTENT = {"text": str, "blocks": list, "attachments": list}
# Fields that only say where and how Slack would post the message.
_DELIVERY = {
    *("as_user", "channel", "icon_emoji", "icon_url", "link_names", "mrkdwn", "parse", "reply_broadcast"),
    *("thread_ts", "unfurl_links", "unfurl_media", "username"),
}
# Fields that only hold styling, icons, and the ids by which Slack's apps know their own controls.
_LAYOUT = {
    *("action_id", "author_icon", "block_id", "border", "callback_id", "color", "column_settings", "dispatch_action"),
    *("emoji", "expand", "focus_on_load", "footer_icon", "indent", "mrkdwn_in", "offset", "provider_icon_url"),
    *("short", "style", "ts", "type", "verbatim"),
}
# Fields that need no name beside their value, in the order in which Slack shows them.
_SHOWN = (
    *("pretext", "author_name", "author_subname", "title", "subtitle", "label", "text", "description", "value"),
    *("placeholder", "fields", "blocks", "elements", "rows", "accessory", "options", "alt_text", "image_url"),
    *("thumb_url", "url", "actions", "footer", "attachments"),
)
# The field that holds the address to which another field's words link.
_LINKS = {"author_name": ("author_link",), "title": ("title_link", "title_url"), "text": ("url",)}
# Rich text whose elements run on in one line.
_INLINE = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
_INLINE_SPELLINGS = {
    "emoji": ("name", ":{}:"),
    "user": ("user_id", "<@{}>"),
    "channel": ("channel_id", "<#{}>"),
    "usergroup": ("usergroup_id", "<!subteam^{}>"),
    "broadcast": ("range", "<!{}>"),
}
_LINK = re.compile(r"<((?:https?://|mailto:)[^<>|\s]+)(?:\|([^<>]*))?>")
_LINK_OR_WORD = re.compile(r"https?://[^\s|()]+|\w+")


def is_message(value: Any) -> bool:
    """Whether some JSON has only a Slack message's fields, each of the right type."""
    return isinstance(value, dict) and all(
        key in _DELIVERY or (key in _CONTENT and (part is None or isinstance(part, _CONTENT[key])))
        for key, part in value.items()
    )


def text_of(message: dict[str, Any]) -> str:
    lines = list(_lines([message.get("text"), message.get("blocks")]))
    for attachment in message.get("attachments") or []:
        lines += _attachment(attachment)
    return "\n".join(lines)


def _attachment(attachment: Any) -> list[str]:
    """Returns the lines of a Slack attachment.

    Its `fallback`, meant for clients that cannot show the rest, is left out if it only repeats the rest, as most do.
    """
    if not isinstance(attachment, dict):
        return list(_lines(attachment))
    lines, fallback = list(_lines(attachment | {"fallback": None})), list(_lines(attachment.get("fallback")))
    said, repeated = (set(_LINK_OR_WORD.findall(" ".join(each))) for each in (lines, fallback))
    return lines if repeated and repeated <= said else lines + fallback


def _lines(part: Any) -> Iterator[str]:
    if isinstance(part, list):
        for each in part:
            yield from _lines(each)
    elif isinstance(part, dict):
        yield from _fields(part)
    elif part not in (None, ""):
        yield _without_markup(str(part))


def _fields(part: dict[str, Any]) -> Iterator[str]:
    rest = {key: value for key, value in part.items() if key not in _LAYOUT}
    for key in _SHOWN:
        value = rest.pop(key, None)
        if key == "elements" and part.get("type") in _INLINE and isinstance(value, list):
            yield "".join(map(_inline, value))
        elif key == "rows" and isinstance(value, list) and all(isinstance(row, list) for row in value):
            yield from (" | ".join(" ".join(_lines(cell)) for cell in row) for row in value)
        elif words := "\n".join(_lines(value)):
            yield words + "".join(f" ({url})" for link in _LINKS.get(key, ()) for url in _lines(rest.pop(link, None)))
    for key, value in rest.items():
        if words := "\n".join(_lines(value)):
            yield words if isinstance(value, dict) else f"{key}: {words}"


def _inline(element: Any) -> str:
    match element:
        # Rich text has no markup and no escapes.
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": str(kind)} if kind in _INLINE_SPELLINGS and _INLINE_SPELLINGS[kind][0] in element:
            field, spelling = _INLINE_SPELLINGS[kind]
            return spelling.format(element[field])
    return " ".join(_lines(element))


def _without_markup(text: str) -> str:
    """Converts Slack's links and escapes to plain text, keeping each link's address visible."""
    text = _LINK.sub(lambda link: f"{link[2]} ({link[1]})" if link[2] else link[1], text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
