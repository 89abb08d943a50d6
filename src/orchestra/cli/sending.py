"""`orchestra send`."""

import json
import os
import re
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from orchestra.cli import DEFAULT_URL
from orchestra.core.attachments import require_size
from orchestra.core.errors import Invalid, TooLarge, Unavailable
from orchestra.core.names import tidy_channel_name

_RECONNECT_S = 60
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def send_message(channel: str, text: str, *, wait: bool, files: Sequence[Path] = ()) -> bool:
    """Returns False if work that it waited for failed, was stopped or is held."""
    url, token = (os.environ.get(name, "").strip() for name in ("ORCHESTRA_URL", "ORCHESTRA_TOKEN"))
    url = url.rstrip("/") or DEFAULT_URL
    if not token or not (token.isascii() and token.isprintable()):
        raise Invalid("set ORCHESTRA_TOKEN to a token from `orchestra token create HANDLE`")
    try:
        base = f"{url}/api/v1/channels/{quote(tidy_channel_name(channel), safe='')}"
        with httpx2.Client(base_url=base, headers={"Authorization": f"Bearer {token}"}, timeout=45) as client:
            body = {"text": text, "client_id": uuid.uuid4().hex}
            # A server from before attachments would refuse the field.
            attached = {"attachments": [_upload(client, file) for file in files]} if files else {}
            message = _checked(client.post("/messages", json=body | attached)).json()
            _warn_about(message)
            return _follow(message, _events(client, message["seq"])) if wait and message["woke"] else True
    except (httpx2.TransportError, httpx2.InvalidURL) as error:
        raise Unavailable(f"cannot reach the server at {url} (ORCHESTRA_URL): {error}") from None
    except UnicodeEncodeError:
        raise Invalid("the text is not valid UTF-8") from None


def _upload(client: httpx2.Client, path: Path) -> int:
    name = os.fsencode(path.name).decode(errors="replace")
    try:
        require_size(path.stat().st_size)
        with path.open("rb") as file:
            # A pipe has no size to announce.
            content = file if path.is_file() else iter(lambda: file.read(2**16), b"")
            return int(_checked(client.post("/attachments", params={"name": name}, content=content)).json()["id"])
    except OSError as error:
        raise Invalid(f"cannot read {name}: {error.strerror}") from None
    except (Invalid, TooLarge) as refusal:
        raise Invalid(f"{name}: {refusal}") from None


def _warn_about(message: dict[str, Any]) -> None:
    for handle in message["unknown_mentions"]:
        print(f"@{handle} is not in this channel.", file=sys.stderr)
    for handle in message["not_allowed"]:
        print(f"You are not one of @{handle}'s users, so it did not wake.", file=sys.stderr)
    if not message["woke"]:
        print("Posted. It woke no agent.", file=sys.stderr)


def _follow(message: dict[str, Any], events: Iterator[dict[str, Any]]) -> bool:
    """Follows causes, not the chain's id: a turn that is shared with a later message moves to that one's chain."""
    ours: set[int] = set()
    running: set[int] = set()
    held: set[int] = set()
    went_well = True
    for event in events:
        turn: Any = event.get("turn_id")
        match event["kind"]:
            case "agent.woken" if event["message_id"] == message["id"] or event["cause_turn_id"] in ours:
                ours.add(turn)
                (held if event["state"] == "held" else running).add(turn)
            case "chain.continued":
                running |= held.intersection(event["released"])
                held -= running
            case "message.posted" if event["message"]["turn_id"] in ours and event["message"]["lane"] == "front":
                _show(event["message"])
            case "agent.awaiting_host" if turn in ours:
                print(f"Waiting for the host {event['host']!r}, which is offline.", file=sys.stderr)
            case "agent.turn_complete" if turn in ours:
                running.discard(turn)
                held.discard(turn)
                went_well &= event["outcome"] in ("completed", "passed")
                if event["aborted"]:
                    print(f"@{event['agent']} was stopped.", file=sys.stderr)
                if not running:
                    break
    return went_well and not held


def _show(message: dict[str, Any]) -> None:
    # An agent's text must not drive the terminal.
    text = _CONTROL.sub("\ufffd", message["text"].replace("\r\n", "\n"))
    if message["author_kind"] == "system":
        print(text, file=sys.stderr)
    else:
        print(f"{message['author']}: {text}", flush=True)


def _events(client: httpx2.Client, after: int) -> Iterator[dict[str, Any]]:
    """Resumes from its cursor, so it rides out a restart of the server."""
    lost_at: float | None = None
    while True:
        try:
            with client.stream(
                "GET", "/events", params={"after": after}, headers={"Accept": "text/event-stream"}
            ) as feed:
                lost_at = None
                for frame in httpx2.EventSource(_checked(feed)):
                    event = json.loads(frame.data)
                    after = event["seq"]
                    yield event
        except httpx2.TransportError:
            lost_at = lost_at or time.monotonic()
            if time.monotonic() - lost_at > _RECONNECT_S:
                raise
        time.sleep(0.5)


def _checked(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    response.read()
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        raise Invalid(response.json()["detail"])
    raise Unavailable(f"{response.url} answered {response.status_code}; is ORCHESTRA_URL the server's address?")
