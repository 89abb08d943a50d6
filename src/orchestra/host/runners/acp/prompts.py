"""Builds a coding agent's prompt: the server's text, plus whatever its session does not hold yet."""

import secrets
from base64 import b64encode
from collections.abc import Sequence
from difflib import SequenceMatcher

from acp import schema

from orchestra.core.text.sizes import estimate_tokens, one_line, shorten
from orchestra.host.attachments import ABOUT_IMAGES, Attachments, files_in, files_of, media_type_of
from orchestra.host.history import by_turn
from orchestra.host.runners.acp.sessions import Session
from orchestra.host.runners.interface import AttemptInput
from orchestra.protocol.history import Entry, Prompt, Response

RECAP_TOKENS = 30_000

Block = schema.TextContentBlock | schema.ImageContentBlock


def newest_id(wake: AttemptInput) -> int:
    return wake.history[-1].id if wake.history else 0


def has_answered_before(wake: AttemptInput) -> bool:
    return any(isinstance(entry.content, Response) and entry.turn != wake.turn for entry in wake.history)


def opening(session: Session, preamble: str, wake: AttemptInput, unavailable: str) -> str:
    """Returns the text of a turn's first prompt: new instructions, missed turns, and then the server's prompt."""
    # A replay's prompt says only that it is a replay, so the turn's original prompt is repeated. The agent may have
    # died before it stored that.
    earlier = (entry.content for entry in wake.history[:-1] if entry.turn == wake.turn)
    request = [content.text for content in earlier if isinstance(content, Prompt)]
    parts = [_instructions(session.preamble, preamble), _recap(session, wake), unavailable, *request[:1], wake.prompt]
    return "\n\n".join(filter(None, parts))


async def attached(attachments: Attachments, session: Session, wake: AttemptInput, *, sees_images: bool) -> list[Block]:
    """Returns the blocks that follow a prompt's text: the paths of files new to the session, and this turn's images."""
    unheard = files_in(entry.content for entry in wake.history if entry.id > session.heard or entry.turn == wake.turn)
    pictures = await attachments.pictures(files_of(wake)) if sees_images else {}
    told = attachments.told(unheard, pictures)
    blocks: list[Block] = [schema.TextContentBlock(type="text", text=told)] if told else []
    for each, picture in pictures.items():
        blocks += [
            schema.TextContentBlock(type="text", text=f"Attachment {each}:"),
            schema.ImageContentBlock(type="image", data=b64encode(picture).decode(), mime_type=media_type_of(picture)),
        ]
    return blocks


def blames_images(cause: str, wake: AttemptInput) -> bool:
    """Returns whether a failure seems to be due to this turn's images. A program may accept what its model does not."""
    return any(file.image_tokens for file in files_of(wake)) and bool(ABOUT_IMAGES.search(cause))


def after_declines(declines: Sequence[tuple[str, str]]) -> str:
    """Builds the prompt that tells an agent why its requests were declined, from pairs of action and reason.

    ACP's answer to a permission request has no field for a reason.
    """
    lines = [f"- {one_line(action)}\n  Why: {one_line(why, 4000) or 'no reason was given'}" for action, why in declines]
    return "\n".join(
        [
            "You asked for permission for these, and did not get it:",
            *lines,
            "Do not try to reach the same effect in another way, unless the reason asks for that. Go on with whatever"
            " else you can do. Nothing that you wrote in this turn has been posted, so end with your whole reply.",
        ]
    )


def _instructions(known: str, preamble: str) -> str:
    """Returns the whole preamble for a new session, or the paragraphs that differ from the `known` one."""
    if known == preamble:
        return ""
    if not known:
        return _framed("instructions", f"These hold for this whole conversation.\n\n{preamble}")
    old, new = known.strip().split("\n\n"), preamble.strip().split("\n\n")
    changed, withdrawn = [], []
    for change, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if change == "delete":
            withdrawn += old[old_from:old_to]
        elif change != "equal":
            changed += new[new_from:new_to]
    parts = ["These parts of your instructions have changed, and now read:", *changed] if changed else []
    parts += ["These parts of your instructions no longer hold:", *withdrawn] if withdrawn else []
    return _framed("instructions", "\n\n".join(parts)) if parts else ""


def _recap(session: Session, wake: AttemptInput) -> str:
    """Retells the newest earlier turns that the session does not hold."""
    missed = [entry for entry in wake.history if entry.id > session.heard and entry.turn != wake.turn]
    turns = [told for turn in by_turn(missed) if (told := _retold(turn, session))]
    kept: list[str] = []
    room = RECAP_TOKENS
    for told in reversed(turns):
        if (room := room - estimate_tokens(told)) < 0:
            kept.append("Older turns are left out; read_transcript has the messages.")
            break
        kept.append(told)
    heading = "Your earlier turns in this channel, which this session may not hold. They are over: do not redo them."
    return _framed("earlier", "\n\n".join([heading, *reversed(kept)])) if kept else ""


def _retold(turn: Sequence[Entry], session: Session) -> str:
    parts = []
    for entry in turn:
        text = shorten(entry.content.text, RECAP_TOKENS // 8)
        if isinstance(entry.content, Prompt) and text:
            parts.append(_framed("told", text))
        elif isinstance(entry.content, Response) and text and entry.turn != session.turn:
            parts.append(_framed("you", text))
    return "\n".join(parts)


def _framed(name: str, text: str) -> str:
    """Wraps a text in a tag with a random suffix, so that the text cannot close the tag."""
    tag = f"{name}-{secrets.token_hex(4)}"
    return f"<{tag}>\n{text}\n</{tag}>"
