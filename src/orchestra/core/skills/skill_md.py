"""Reads and writes SKILL.md, the file of the Agent Skills format: YAML front matter, and then Markdown.

Real front matter is often not valid YAML, as in `description: Use when: asked` or `argument-hint: [a] [b]`. So it is
split into its top-level fields by line, and YAML reads only a quoted or block value of a field that Orchestra uses.
The other fields are kept as they were written, and no alias in them is ever expanded.
"""

import re
import textwrap
from dataclasses import dataclass

import yaml

from orchestra.core.skills import limits
from orchestra.core.text.encodings import encoding_of

SKILL_MD = "SKILL.md"

_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""["']?(\w[\w.-]*)["']?[ \t]*:""")
_BLOCK = re.compile(r"[|>][-+0-9]{0,2}[ \t]*(#.*)?\n")
_OWN_FIELDS = ("name", "description")


@dataclass(frozen=True)
class SkillMd:
    name: str
    description: str
    body: str
    # The fields of the front matter besides the name and the description, as YAML.
    front_matter: str = ""

    @property
    def text(self) -> str:
        own = {"name": self.name, "description": self.description}
        head = yaml.safe_dump(own, allow_unicode=True, sort_keys=False, width=limits.FRONT_MATTER_CHARS)
        others = f"{self.front_matter}\n" if self.front_matter else ""
        return f"---\n{head}{others}---\n\n{self.body}\n"

    @property
    def is_only_on_request(self) -> bool:
        """Whether its author has said that a model should not decide to use it."""
        flag = r"^disable-model-invocation[ \t]*:[ \t]*[\"']?true\b"
        return bool(re.search(flag, self.front_matter, re.MULTILINE | re.IGNORECASE))


def decoded(saved: bytes) -> str:
    """Returns a text file's text with plain line feeds, or raises `ValueError`."""
    try:
        text = encoding_of(saved, None).decode(saved)
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise ValueError("is not UTF-8 text; save it as UTF-8")
    return tidy_lines(text)


def tidy_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse(text: str) -> SkillMd:
    """Parses a SKILL.md, or raises `ValueError` with a cause that can follow the file's name."""
    if not text.strip():
        raise ValueError("is empty")
    parts = _FENCE.split(tidy_lines(text).lstrip("\ufeff \t\n"), maxsplit=2)
    if len(parts) < 2 or parts[0]:
        raise ValueError("must begin with a line of ---, then its name and description, then another line of ---")
    if len(parts) < 3:
        raise ValueError("has no second line of --- to end its front matter")
    own: dict[str, str] = {}
    others = []
    for key, lines in _fields(parts[1]):
        if key in own:
            raise ValueError(f"gives its {key} twice")
        if key in _OWN_FIELDS:
            own[key] = _value(key, lines)
        else:
            others.append(lines)
    if not own.get("description"):
        raise ValueError("has no description in its front matter")
    return SkillMd(own.get("name", ""), own["description"], parts[2].strip(), "\n".join(others).strip())


def has_front_matter(text: str) -> bool:
    """Whether a text is meant as a whole SKILL.md, and not as Markdown that happens to begin with a rule."""
    first, _, rest = tidy_lines(text).lstrip("\ufeff \t\n").partition("\n")
    head = _FENCE.split(rest, maxsplit=1)[0]
    return first.strip() == "---" and bool(re.search(r"^[ \t]*(name|description)[ \t]*:", head, re.M | re.I))


def checked_front_matter(text: str) -> str:
    """Returns other fields as they are stored, or raises `ValueError` if they could not follow the description."""
    if _FENCE.search(text := textwrap.dedent(tidy_lines(text)).strip()):
        raise ValueError("must not hold a line of ---")
    for key, _ in _fields(text):
        if key in _OWN_FIELDS:
            raise ValueError(f"must not hold the {key}, which is a field of its own")
    return text


def _fields(front_matter: str) -> list[tuple[str, str]]:
    """Splits front matter into its top-level fields: each one's lower-case key, and its lines. A comment has no key."""
    if len(front_matter) > limits.FRONT_MATTER_CHARS:
        raise ValueError(f"has more than {limits.FRONT_MATTER_CHARS:,} characters of front matter")
    fields: list[tuple[str, list[str]]] = []
    for line in textwrap.dedent(front_matter).strip().split("\n"):
        if key := _KEY.match(line):
            fields.append((key[1].lower(), [line]))
        elif line.startswith("#"):
            fields.append(("", [line]))
        elif fields:
            fields[-1][1].append(line)
        elif line:
            raise ValueError(f"has the line {line[:40]!r} where a field such as `license: MIT` belongs")
    return [(key, "\n".join(lines).rstrip()) for key, lines in fields]


def _value(key: str, lines: str) -> str:
    """Returns a field's text on one line. Unquoted text is taken as it stands, with any colon or # in it."""
    value = lines.partition(":")[2].strip()
    if _BLOCK.match(f"{value}\n"):
        # All spaces are collapsed below, so folded and literal blocks give the same text.
        value = value.partition("\n")[2]
    elif value.startswith(("'", '"')):
        value = _unquoted(key, value)
    return " ".join("".join(each for each in word if _is_text(each)) for word in value.split())


def _unquoted(key: str, value: str) -> str:
    try:
        # This loader builds only text, lists and tables.
        loaded = yaml.load(value, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        loaded = None
    if isinstance(loaded, str):
        return loaded
    if value.count(value[0]) < 2:
        raise ValueError(f"has a {key} whose quote is never closed")
    # It has quotes inside its quotes, or only begins with a quoted word.
    return value[1:-1] if value.endswith(value[0]) else value


def _is_text(character: str) -> bool:
    """Whether a character is neither a control code nor half of a surrogate pair, both of which YAML can escape."""
    return character >= " " and not "\ud800" <= character <= "\udfff"
