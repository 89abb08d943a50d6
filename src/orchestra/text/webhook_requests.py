"""Writes and signs the request of an outgoing webhook, by the Standard Webhooks scheme, and an incoming one's URL."""

import base64
import hmac
import json
import secrets
from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any, Literal

from orchestra.core.automation import Topic, WebhookFormat
from orchestra.core.names import home_name, names_a_thread

_SECRET_PREFIX = "whsec_"
# A Slack block holds 3,000 characters, and escaping can turn one character into five.
_EXCERPT_CHARS = 590


@dataclass(frozen=True)
class WebhookEvent:
    topic: Topic | Literal["test"]
    seq: int
    at: datetime
    # `facts` holds only handles, names and keywords. Any free-form text goes in `text`.
    facts: dict[str, Any]
    text: str | None = None


def body_of(news: WebhookEvent, form: WebhookFormat, channel: str, base_url: str) -> bytes:
    link = f"{base_url}/channels/{channel}?at={news.seq}"
    headline = _headline(news, channel)
    if form == "slack":
        payload = _for_slack(headline, news.text, link)
    else:
        data = {"channel": channel, "seq": news.seq, "url": link, "summary": headline, "text": news.text, **news.facts}
        data |= {"parent": home_name(channel)} if names_a_thread(channel) else {}
        payload = {"type": news.topic, "timestamp": news.at.isoformat(), "data": data}
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()


def incoming_url(base_url: str, secret: str) -> str:
    return f"{base_url}/api/v1/hooks/{secret}"


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, webhook_id: str, now: datetime, body: bytes) -> dict[str, str]:
    key, timestamp = base64.b64decode(secret.removeprefix(_SECRET_PREFIX)), str(int(now.timestamp()))
    signature = hmac.digest(key, f"{webhook_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "Content-Type": "application/json",
        "webhook-id": webhook_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def _headline(news: WebhookEvent, channel: str) -> str:
    """Writes a one-line summary of an event.

    Handles get no @, because `here` and `channel` are valid handles, and `@here` could notify everyone in a chat app.
    """
    facts, where = news.facts, f"the thread #{channel}" if names_a_thread(channel) else f"#{channel}"
    match news.topic:
        case "mention":
            return f"{facts['author']} mentioned {', '.join(facts['mentioned'])} in {where}"
        case "approval":
            return f"{facts['agent']} needs an approval in {where}"
        case "question":
            return f"{facts['agent']} has a question in {where}"
        case "task" if facts["task"]:
            return f"The task #{facts['task']} of {where} is {facts['status']}"
        case "task" if names_a_thread(channel):
            return f"{facts['by']} resolved {where}"
        case "task":
            return f"{facts['by']} closed #{channel} as {facts['status']}"
        case "test":
            return f"A test from #{channel}"


def _for_slack(headline: str, text: str | None, link: str) -> dict[str, Any]:
    """Builds the payload for Slack.

    Untrusted text goes only into a plain-text block, in which Slack reads no markup, and is escaped all the same.
    """
    title = f"<{escape(link, quote=False)}|{headline}>"
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": title, "verbatim": True}}]
    if text and (text := text.strip()):
        excerpt = escape(text[:_EXCERPT_CHARS] + ("…" if text[_EXCERPT_CHARS:] else ""), quote=False)
        blocks.append({"type": "section", "text": {"type": "plain_text", "text": excerpt, "emoji": False}})
    return {"text": title, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}
