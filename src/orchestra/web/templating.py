"""Renders pages and fragments.

Jinja escapes every value. Only `text/markdown.py`, `web/hidden_characters.py` and the filters that add links return
HTML, and they escape their input themselves.
"""

import json
import re
import shlex
import zlib
from collections.abc import Collection

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from orchestra.bundled import TEMPLATES
from orchestra.core import limits
from orchestra.core.files.previews import form_of
from orchestra.core.messages.plain_text import first_words
from orchestra.core.names import CHANNEL_OR_THREAD, former_handle
from orchestra.core.network.search import host_of
from orchestra.core.people import passwords
from orchestra.core.text.terminal import as_last_drawn, without_terminal_codes
from orchestra.core.turns.states import StopCause
from orchestra.protocol.providers import KINDS
from orchestra.protocol.runners import PRESET_NAMES, PRESETS
from orchestra.protocol.tool_calls import Publication
from orchestra.web import assets, filters, hidden_characters
from orchestra.web.channel import patches

_HUES = 8
_CHANNEL = re.compile(f"#({CHANNEL_OR_THREAD.pattern})")


def _hue(handle: str) -> int:
    return zlib.crc32(handle.encode()) % _HUES


def _sentence(refusal: object) -> str:
    """Formats a refusal, whose message is written to follow a colon, as a sentence."""
    text = str(refusal)
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def _as_json(value: object) -> str:
    """Formats JSON for people to edit. Jinja's own `tojson` is for scripts, and escapes every apostrophe and accent."""
    return json.dumps(value, ensure_ascii=False, indent=2)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _last_lines(output: str, count: int) -> str:
    """Returns the last lines of a program's output, without colours and with each progress bar in its final state."""
    return as_last_drawn("\n".join(without_terminal_codes(output).rstrip().split("\n")[-count:]))


def _with_links(note: str, channels: Collection[str]) -> Markup:
    """Turns each `#name` in a note into a link, if it names one of these channels."""
    link = Markup('<a href="/channels/{0}">#{0}</a>')
    return Markup().join(
        piece if index % 2 == 0 else link.format(piece) if piece in channels else f"#{piece}"
        for index, piece in enumerate(_CHANNEL.split(note))
    )


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.filters.update(hue=_hue, sentence=_sentence, as_json=_as_json, counted=_counted, last_lines=_last_lines)
_ENVIRONMENT.filters.update(with_links=_with_links, former_handle=former_handle, as_typed=shlex.join)
_ENVIRONMENT.filters.update(
    exact=hidden_characters.lines, revealed=hidden_characters.revealed, one_row=hidden_characters.one_row
)
_ENVIRONMENT.filters.update(gist=filters.gist, named=filters.named, fingerprint=patches.fingerprint)
_ENVIRONMENT.filters.update(quoted_line=filters.quoted_line, first_words=first_words, preview_form=form_of)
_ENVIRONMENT.filters.update(channel_label=filters.channel_label, as_publication=Publication.model_validate)
_ENVIRONMENT.filters.update(is_web_address=filters.is_web_address, pull_request_title=filters.pull_request_title)
_ENVIRONMENT.filters.update(host_of=host_of, with_addresses=filters.with_addresses)
_ENVIRONMENT.globals.update(stopped_by=StopCause, presets=PRESETS, preset_names=PRESET_NAMES, provider_kinds=KINDS)
_ENVIRONMENT.globals.update(static=assets.PREFIX, limits=limits, shortest_password=passwords.SHORTEST)


def render(template: str, /, **values: object) -> str:
    return _ENVIRONMENT.get_template(template).render(values)
