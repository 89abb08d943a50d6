"""Renders pages and fragments. Every value is escaped, except what `text.markdown` has made."""

import json
import zlib

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from orchestra.bundled import TEMPLATES
from orchestra.core import limits, passwords
from orchestra.protocol.runners import PROVIDERS
from orchestra.web import assets

_HUES = 8


def _hue(handle: str) -> int:
    return zlib.crc32(handle.encode()) % _HUES


def _sentence(refusal: object) -> str:
    """Refusals are written to follow a colon."""
    text = str(refusal)
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def _as_json(value: object) -> str:
    """For people to edit. Jinja's own `tojson` is for scripts, and spells out every apostrophe and accent."""
    return json.dumps(value, ensure_ascii=False, indent=2)


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.filters.update(hue=_hue, sentence=_sentence, as_json=_as_json)
_ENVIRONMENT.globals.update(
    static=assets.PREFIX, limits=limits, shortest_password=passwords.SHORTEST, providers=PROVIDERS
)


def render(template: str, /, **values: object) -> str:
    return _ENVIRONMENT.get_template(template).render(values)
