"""Finds the Markdown links and images that name a file, and says which of those files go with the message.

Models write such links unasked, in many forms: `chart.png`, `./out/a b.pdf`, `/workspace/a.csv`, `sandbox:/mnt/a.csv`.
CommonMark allows no space in a target, so they have a rule of their own.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from markdown_it.common.utils import unescapeAll
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_inline import StateInline

TARGET_CHARS = 1_000
_TARGET = re.compile(rf"\(((?:[^()\n`]|\([^()\n`]{{0,100}}+\)){{1,{TARGET_CHARS}}}+)\)")
_TITLE = re.compile(r""" ("[^"]*"|'[^']*')$""")
_FILE_SCHEME = re.compile(
    r"(?:file://(?:localhost)?|attachment://|(?:sandbox|computer):(?://(?=/))?|file:|attachment:)", re.I
)
_OTHER_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*+:(?!\d+(?:[-:]\d+)?$)|//|#|www\.", re.IGNORECASE)
_LINE = re.compile(r"(?::\d+(?:[-:]\d+)?|#L\d+(?:C\d+)?(?:-L?\d+(?:C\d+)?)?)$")
_EXTENSION = re.compile(r"\.(\d?[A-Za-z][A-Za-z0-9]{0,9})$")
# Models drop the slash before `/workspace`, and OpenAI's write the folder of their own sandbox.
_MEANS_THE_TOP = re.compile(r"(?:sandbox:/{0,3}mnt/data|workspace)/", re.IGNORECASE)
_OWN_PAGE = re.compile(r"/(?:channels|api|static)/")
_FOLDER_PREFIX = re.compile(r"\.\.?/|~/|/(?:workspace|home|tmp|mnt|var|srv|root|Users)(?:/|$)")
# What people open and do not edit. Any other file in a project is source code, which they read in the Changes tab.
_DELIVERABLES = frozenset(
    "csv doc docx gif gz jpeg jpg mov mp3 mp4 odp ods odt pdf png ppt pptx tsv wav webm webp xls xlsx zip".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class FileLink:
    # The target as it was written, without a title or angle brackets.
    target: str
    is_image: bool = False

    @property
    def location(self) -> str:
        """The target without its scheme and percent-encoding. It may end with a line number or a fragment."""
        return unquote(self._without_scheme).replace("\0", "\ufffd")

    @property
    def paths(self) -> list[str]:
        """The paths that the target may mean, likeliest first. A file's name may really hold a `%`, `#` or `?`."""
        written = self._without_scheme
        bare = _LINE.sub("", re.split(r"[#?]", written)[0])
        paths = [unquote(bare), bare, unquote(written), written]
        if top := _MEANS_THE_TOP.match(self.target):
            paths += FileLink(f"./{self.target[top.end() :]}").paths
        return list(dict.fromkeys(filter(None, paths)))

    @property
    def names(self) -> list[str]:
        """The names that the file may have as an attachment."""
        return [unicodedata.normalize("NFC", path.rpartition("/")[2]) for path in self.paths if "\0" not in path]

    @property
    def names_a_line(self) -> bool:
        return bool(_LINE.search(self._without_scheme))

    @property
    def attachment_id(self) -> int | None:
        """The id in a target such as `attachment:12`."""
        found = re.fullmatch(r"attachment:/{0,2}([0-9]{1,18})", self.target, re.IGNORECASE)
        return int(found[1]) if found else None

    @property
    def _without_scheme(self) -> str:
        return self.target[scheme.end() :] if (scheme := _FILE_SCHEME.match(self.target)) else self.target


def hands_over(link: FileLink, names: Sequence[str], *, is_in_project: bool) -> bool:
    """Whether a link to the file at these components of the workspace attaches it, or only refers to it.

    It only refers to a line, to source code, and to a hidden file such as `.env`.
    """
    if link.names_a_line or any(name.startswith(".") for name in names):
        return False
    extension = found[1].lower() if (found := _EXTENSION.search(names[-1])) else ""
    return link.is_image or extension in _DELIVERABLES or not is_in_project


def file_link_rule(state: StateInline, silent: bool) -> bool:
    """Parses a link or an image that names a file, as `file_open`, its label and `file_close`."""
    source, start = state.src, state.pos
    opening = start + (is_image := source.startswith("![", start))
    before = source[start - 1 : start]
    # `handlers[0](event.target)` is code.
    is_an_index = not is_image and before.isascii() and (before.isalnum() or before == "]")
    if not source.startswith("[", opening, state.posMax) or is_an_index or (end := parseLinkLabel(state, opening)) < 0:
        return False
    if not (found := _TARGET.match(source, end + 1, state.posMax)):
        return False
    target = unescapeAll(_TITLE.sub("", found[1].strip()).strip().removeprefix("<").removesuffix(">"))
    if not _names_a_file(link := FileLink(target, is_image), source[opening + 1 : end]):
        return False
    if not silent:
        limit, state.pos, state.posMax = state.posMax, opening + 1, end
        state.push("file_open", "a", 1).meta["link"] = link
        state.md.inline.tokenize(state)
        state.push("file_close", "a", -1)
        state.posMax = limit
    state.pos = found.end()
    return True


def _names_a_file(link: FileLink, label: str) -> bool:
    target = link.target
    if not link.paths or _OWN_PAGE.match(target):
        return False
    if _FILE_SCHEME.match(target):
        return True
    if _OTHER_SCHEME.match(target):
        return False
    if _EXTENSION.search(link.paths[0]) or _FOLDER_PREFIX.match(target):
        return True
    is_one_word = not (target.startswith("/") or " " in target)
    return is_one_word and ("/" in target or link.names_a_line or (len(target) > 2 and label.strip("`") == target))
