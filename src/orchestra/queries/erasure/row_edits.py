"""Works out how each stored row changes in an erasure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from orchestra.core.erasure.copies import Passage, answer_source
from orchestra.core.erasure.removal import Removal
from orchestra.core.network.search import WebSource
from orchestra.core.types import MASK
from orchestra.protocol.host_tools import HOST_TOOLS
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.queries.channels.attachments import content_id_of
from orchestra.queries.erasure.erasure_targets import ErasureTarget
from orchestra.schemas.tools import TOOLS
from orchestra.store.rows import Reader
from orchestra.store.tables import (
    Attachment,
    AttachmentChunk,
    Card,
    Channel,
    Dispatch,
    EventRow,
    Generation,
    Grant,
    HistoryEntry,
    IncomingWebhook,
    Input,
    Memory,
    Message,
    ToolUse,
    Turn,
)
from orchestra.store.tables.attachments import SCALED_IMAGE_CHUNK
from orchestra.store.tables.erasure import ErasureKind

# A row's new values, or None if the row is to be deleted.
Values = Mapping[str, Any] | None

# The keys of an event that hold free text. The others hold handles, ids and fixed words, which must stay even if an
# erased text happens to equal them.
_TEXT_KEYS = frozenset({"text", "arguments", "cause", "detail", "description", "command", "status", "tool"})
_FILE_KEYS = frozenset({"name", "links"})
_FIXED_STATUS = ("channel.closed", "task.closed")
_OWN_TOOLS = frozenset({*(tool.name for tool in TOOLS), *HOST_TOOLS})


def edits(
    db: Reader, channel: Channel, place: ErasureTarget, keys: Sequence[object], what: Removal | ErasureKind
) -> Iterator[tuple[Any, Values]]:
    """Yields each of these rows that an erasure changes, with its changed values, or with None if it is deleted."""
    for row in db.find(place.table, **place.rows(channel.id, keys)):
        values = _cleaned(db, channel, place, row, what) if isinstance(what, Removal) else _blanked(place, row, what)
        if values is None:
            yield row, None
        elif changed := {name: value for name, value in values.items() if value != getattr(row, name)}:
            yield row, changed


def overwritten_chunks(db: Reader, attachment_id: int, removal: Removal) -> dict[int, bytes]:
    """Returns, by number, a file's chunks that contain one of the erased texts, with that text overwritten.

    Images are skipped, because changing their bytes would only break them.
    """
    if db.first(Attachment, id=attachment_id, width=None) is None:
        return {}
    stored = db.find(AttachmentChunk, attachment_id=content_id_of(db, attachment_id))
    chunks = [each for each in stored if each.number != SCALED_IMAGE_CHUNK]
    cleaned = removal.exact.overwritten([each.data for each in chunks])
    return {each.number: data for each, data in zip(chunks, cleaned, strict=True) if data != each.data}


def _blanked(place: ErasureTarget, row: Any, kind: ErasureKind) -> Values:
    if place.table is EventRow and kind == "old":
        # Events are blanked and not deleted, because readers rely on their seqs having no gaps.
        return _rewritten_event(row, lambda _: "")
    if place.blank and (place.table is Message or (place.table is Card and row.answer and row.basis == "human")):
        return {**place.blank, "redacted_by": row.redacted_by or "system"}
    return place.blank


def _cleaned(db: Reader, channel: Channel, place: ErasureTarget, row: Any, removal: Removal) -> Values:
    if place.table is Memory and not _belongs_to(db, channel, row, removal):
        return {}
    if place.table is Grant:
        # Delete a grant that holds the text, because a masked one would allow a command that nobody approved.
        return None if removal.exact.spans(row.action) else {}
    masked = {name: _walked(getattr(row, name), removal.exact.masked) for name in place.texts}
    return masked | _SPECIAL[place.table](row, removal) if place.table in _SPECIAL else masked


def _belongs_to(db: Reader, channel: Channel, memory: Memory, removal: Removal) -> bool:
    """Whether an erasure in a channel covers a memory. Those that were saved in a thread count as its parent's."""
    if is_thread(channel):
        return False
    if memory.saved_in:
        return any(home_id(each) == channel.id for each in db.find(Channel, id=tuple(memory.saved_in)))
    return removal.by_a_manager and memory.owner == channel.owner


def _message(row: Message, removal: Removal) -> dict[str, Any]:
    # Drop the client id rather than mask it, because two masked ids could be equal and they must be unique.
    client_id = None if removal.exact.spans(row.client_id or "") else row.client_id
    link = None if removal.exact.spans(row.text) else row.link
    files = _files(row.attachments or [], removal) or None
    return {"client_id": client_id, "link": link, "attachments": files, "sources": _sources(row, removal)}


def _sources(row: Message | Turn, removal: Removal) -> list[WebSource] | None:
    """Drops a source whose address holds the text, since a masked one would lead elsewhere."""
    kept = (source for source in row.sources or () if not removal.exact.spans(source["url"]))
    return [WebSource(url=source["url"], title=removal.exact.masked(source["title"])) for source in kept] or None


def _files(files: list[dict[str, Any]], removal: Removal) -> list[dict[str, Any]]:
    return [_walked(file, removal.exact.masked, _FILE_KEYS) for file in files if file["id"] not in removal.files]


def _card(row: Card, removal: Removal) -> dict[str, Any]:
    """Drops a publish request's parts if its text changes, since an erased text may span two of them."""
    return {"publication": None if removal.exact.spans(row.text) else row.publication}


def _history(row: HistoryEntry, removal: Removal) -> dict[str, Any]:
    """Returns a history entry's values with the text removed. Calls and results keep their ids, so they stay paired."""
    old, kind = row.content, row.kind
    is_orchestras = kind == "prompt" or old.get("name") == "task_list"
    passage = removal.cleaned(Passage.stored(old.get("text", ""), row.copies), in_orchestras_words=is_orchestras)
    is_the_reply = kind == "response" and removal.turn_id and removal.is_own_words(old.get("text"), row.turn_id)
    cleaned = {
        "text": MASK if is_the_reply else passage.text,
        "name": _tool_name(old.get("name", ""), removal),
        "attachments": _files(old.get("attachments", []), removal),
        "calls": [call | _call(call["name"], call["arguments"], row.turn_id, removal) for call in old.get("calls", [])],
    }
    new = {name: cleaned.get(name, value) for name, value in old.items()}
    # The provider's native form of a response is signed, so it can only be dropped. Past turns work without it.
    if new != old or removal.exact.masked_data(old.get("native")) != old.get("native"):
        new.pop("native", None)
    return {"content": new, "copies": passage.column}


def _tool_use(row: ToolUse, removal: Removal) -> dict[str, Any]:
    result = removal.cleaned(Passage.stored(row.result or "", row.copies), in_orchestras_words=row.name == "task_list")
    call = _call(row.name, row.arguments, row.turn_id, removal)
    return call | {"result": row.result and result.text, "copies": result.column}


def _call(name: str, arguments: str, turn_id: int, removal: Removal) -> dict[str, Any]:
    return {"name": _tool_name(name, removal), "arguments": removal.cleaned_arguments(name, arguments, turn_id)}


def _tool_name(name: str, removal: Removal) -> str:
    """Masks erased text in a tool's name. The mask has no brackets here, because providers refuse them in a name."""
    if name in _OWN_TOOLS or not removal.exact.spans(name):
        return name
    return removal.exact.masked(name).replace(MASK, MASK.strip("[]"))


def _input(row: Input, removal: Removal) -> dict[str, Any]:
    if row.card_id and answer_source(row.card_id) == removal.source:
        return {"text": ""}
    about = {"about": removal.cleaned_notice(row.about)} if row.kind in ("notice", "report") else {}
    return about | ({"text": removal.cleaned_notice(row.text)} if row.kind == "notice" else {})


def _dispatch(row: Dispatch, removal: Removal) -> dict[str, Any]:
    is_its_own = removal.turn_id and removal.is_own_words(row.instruction, row.sent_in_turn)
    return {"instruction": MASK} if is_its_own else {}


def _turn(row: Turn, removal: Removal) -> dict[str, Any]:
    plan = [step | {"text": removal.exact.masked(step["text"])} for step in row.plan]
    error = {"error": MASK} if removal.turn_id and removal.is_own_words(row.error, row.id) else {}
    return {"plan": plan, "sources": _sources(row, removal), **error}


def _event(row: EventRow, removal: Removal) -> dict[str, Any]:
    tool, turn_id = row.fields.get("tool"), row.fields.get("turn_id")
    if removal.may_have_made_it(tool, turn_id):
        return _rewritten_event(row, removal.cleaned_notice)
    if row.kind == "agent.retrying" and removal.turn_id == turn_id:
        return _rewritten_event(row, lambda text: removal.exact.masked(removal.repeats.masked(text)))
    return _rewritten_event(row, removal.exact.masked)


def _generation(row: Generation, removal: Removal) -> dict[str, Any]:
    """Masks the repeats of a redacted message in a preamble, if the message could be a task's goal.

    A task's goal is in its preambles and is also its first message, which no turn of the task wrote.
    """
    is_the_goal = removal.source and not removal.turn_id
    return {"preamble": removal.exact.masked(removal.repeats.masked(row.preamble))} if is_the_goal else {}


_SPECIAL: dict[type, Callable[[Any, Removal], dict[str, Any]]] = {
    Message: _message,
    Card: _card,
    HistoryEntry: _history,
    ToolUse: _tool_use,
    Input: _input,
    Dispatch: _dispatch,
    Turn: _turn,
    EventRow: _event,
    Generation: _generation,
    IncomingWebhook: lambda row, removal: {"when": removal.exact.masked_data(row.when)},
}


def _rewritten_event(row: EventRow, rewrite: Callable[[str], str]) -> dict[str, Any]:
    keys = _TEXT_KEYS - {"status"} if row.kind in _FIXED_STATUS else _TEXT_KEYS
    return {name: _walked(getattr(row, name), rewrite, keys) for name in ("fields", "backstage_fields")}


def _walked(value: Any, rewrite: Callable[[str], str], keys: frozenset[str] = frozenset(), is_text: bool = True) -> Any:
    """Rewrites a text, the texts of a list, and those that a dictionary has under these keys, at any depth."""
    if isinstance(value, dict):
        return {key: _walked(each, rewrite, keys, key in keys) for key, each in value.items()}
    if isinstance(value, list):
        return [_walked(each, rewrite, keys, is_text) for each in value]
    return rewrite(value) if is_text and isinstance(value, str) else value
