"""The `orchestra send` command, which posts a message and can wait for the replies."""

import json
import os
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import httpx2

from orchestra.cli.server_client import channel_client, checked, for_terminal
from orchestra.core.errors import Invalid, TooLarge
from orchestra.core.messages.attachments import require_size

_RECONNECT_S = 60
# The statuses of a proxy that finds no server, or of a server that finds no database.
_AWAY = (502, 503, 504)
_AS_A_STREAM = {"Accept": "text/event-stream"}


def send_message(
    channel: str, text: str, *, wait: bool, in_new_thread: bool = False, files: Sequence[Path] = ()
) -> bool:
    """Posts a message, and with `wait` prints the replies.

    Returns False if that work failed, was stopped or is held.
    """
    try:
        with channel_client(channel) as client:
            attachments = [_upload(client, file) for file in files]
            body = {"text": text, "client_id": uuid.uuid4().hex, "attachments": attachments}
            if in_new_thread:
                checked(client.post("/threads", json=body))
            # If the message is already there, its `client_id` makes this only say whom it woke.
            message = checked(client.post("/messages", json=body)).json()
        _warn_about(message)
        if thread := message["thread"]:
            print(f"Opened the thread {thread}.", file=sys.stderr)
        if not (wait and message["woke"]):
            return True
        with channel_client(thread or channel) as client:
            return _follow(message, _events(client, 0 if thread else message["seq"]))
    except UnicodeEncodeError:
        raise Invalid("the text is not valid UTF-8") from None


def _upload(client: httpx2.Client, path: Path) -> int:
    name = os.fsencode(path.name).decode(errors="replace")
    try:
        require_size(path.stat().st_size)
        with path.open("rb") as file:
            # A pipe has no size to announce.
            content = file if path.is_file() else iter(lambda: file.read(2**16), b"")
            return int(checked(client.post("/attachments", params={"name": name}, content=content)).json()["id"])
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
    """Prints the replies that a message causes until that work ends, and returns whether it all succeeded.

    It follows causes rather than the chain's id, because a turn that is shared with a later message moves to that
    message's chain.
    """
    ours: set[int] = set()
    running: set[int] = set()
    held: set[int] = set()
    jobs: set[int] = set()
    # Agents whose job has ended, and who have yet to be given its result.
    owed: set[str] = set()
    went_well = True
    for event in events:
        turn: Any = event.get("turn_id")
        match event["kind"]:
            case "agent.woken" if event["message_id"] == message["id"] or event["cause_turn_id"] in ours:
                ours.add(turn)
                (held if event["state"] == "held" else running).add(turn)
                owed.discard(event["agent"])
            case "job.started" if turn in ours:
                jobs.add(event["job_id"])
                print(f"@{event['agent']} started job {event['job_id']} in the background.", file=sys.stderr)
            case "job.ended" if turn in ours:
                jobs.discard(event["job_id"])
                went_well &= event["state"] != "stopped"
                if event["state"] != "stopped":
                    owed.add(event["agent"])
            case "agent.informed" if event["input"] == "job" and event["agent"] in owed:
                ours.add(turn)
                running.add(turn)
            case "budget.held" if turn in ours:
                running.discard(turn)
                held.add(turn)
                print(f"@{event['agent']} is held, because a budget is spent.", file=sys.stderr)
            case "chain.continued" | "budget.released":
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
        if event["kind"] == "agent.turn_complete":
            owed.discard(event["agent"])
        # Stop only after these events. Others may come in the middle of a commit that wakes another agent.
        is_settled = event["kind"] in ("agent.turn_complete", "budget.held", "message.posted")
        if is_settled and ours and not running and (held or not (jobs or owed)):
            break
    return went_well and not held


def _show(message: dict[str, Any]) -> None:
    text = for_terminal(message["text"])
    if message["author_kind"] == "system":
        print(text, file=sys.stderr)
    else:
        files = (f"[Attachment {file['id']}: {for_terminal(file['name'])}]" for file in message["attachments"])
        print(f"{message['author']}: " + "\n".join(filter(None, [text, *files])), flush=True)


def _events(client: httpx2.Client, after: int) -> Iterator[dict[str, Any]]:
    """Yields a channel's events after a cursor, and reconnects through a restart of the server or its database."""
    lost_at: float | None = None
    while True:
        try:
            with client.stream("GET", "/events", params={"after": after}, headers=_AS_A_STREAM) as feed:
                lost_at = (lost_at or time.monotonic()) if feed.status_code in _AWAY else None
                if lost_at is None or time.monotonic() - lost_at > _RECONNECT_S:
                    for frame in httpx2.EventSource(checked(feed)):
                        event = json.loads(frame.data)
                        after = event["seq"]
                        yield event
        except httpx2.TransportError:
            lost_at = lost_at or time.monotonic()
            if time.monotonic() - lost_at > _RECONNECT_S:
                raise
        time.sleep(0.5)
