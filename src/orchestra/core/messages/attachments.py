"""Rules for attachments: their size limit, safe file names, and the token cost of images."""

import re
import unicodedata

from orchestra.core import limits
from orchestra.core.errors import Invalid, TooLarge

# The workspace folder for attachments. It sits beside the projects' folders, and no project can have this name.
FOLDER = "_attachments"
HOLDS_A_SECRET = "it holds a key, token or password that Orchestra keeps secret"

# File systems allow 255 bytes, and an id goes in front.
_SAFE_BYTES = 200
# Control characters, and the direction marks that would make "photo\u202egpj.exe" look like a picture's name.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")


def require_size(size: int) -> None:
    if size > limits.ATTACHMENT_BYTES:
        raise TooLarge(f"an attachment holds at most 25 MiB ({limits.ATTACHMENT_BYTES:,} bytes)")


def shown_name(given: str) -> str:
    """Returns a file's name for display: one line, without any folder. The result is still untrusted text."""
    last = re.split(r"[/\\]", given)[-1]
    name = unicodedata.normalize("NFC", _UNSEEN.sub("", " ".join(last.split()))).strip()
    if not name.strip("."):
        raise Invalid("name: give the file's name")
    if len(name) > limits.ATTACHMENT_NAME_CHARS:
        raise Invalid(f"name: a file's name holds at most {limits.ATTACHMENT_NAME_CHARS} characters, not {len(name):,}")
    return name


def safe_name(attachment: int, name: str) -> str:
    """Returns the unique file name under which an attachment is saved in a workspace.

    The name needs no quotes in a shell, and is never an option, a hidden file or an agent's AGENTS.md.
    """
    plain = "".join(each if each in ".-" or unicodedata.category(each)[0] in "LMN" else "_" for each in name)
    # The end is kept, because it says what kind of file this is.
    end = re.sub("_+", "_", plain).encode()[-_SAFE_BYTES:].decode(errors="ignore")
    return f"{attachment}-{end}"


def delivered_id(path: str) -> int | None:
    """Returns the id of the attachment that a host saves at this path of a workspace, if it is such a path."""
    found = re.fullmatch(rf"{FOLDER}/([0-9]{{1,18}})-[^/]*", path)
    return int(found[1]) if found else None


def id_in_name(name: str) -> int | None:
    """Returns the id at the front of a name that `safe_name` may have made."""
    return delivered_id(f"{FOLDER}/{name}")


def attached_text(what: str, size: int) -> str:
    """Returns the result of `attach_file`."""
    return f"{what} ({size:,} bytes) will be posted with your reply when this turn ends. It needs no link."


def image_tokens(width: int, height: int) -> int:
    """Estimates the tokens that an image costs.

    Anthropic charges one token for 750 pixels. Others charge by the tile, so small images get a minimum.
    """
    return max(width * height // 750, 800)
