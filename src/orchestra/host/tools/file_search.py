"""The tools that list and search files."""

import json
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import regex  # type: ignore[import-untyped]

from orchestra.core.search.patterns import translate_pattern
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.text.encodings import BYTE_ORDER_MARKS
from orchestra.host.sandbox.capture import capture
from orchestra.host.sandbox.launch import WORKSPACE, Bind, Launch
from orchestra.host.sandbox.program_files import PYTHON
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.results import ToolFailed
from orchestra.host.tools.safe_paths import folder_of, locate
from orchestra.protocol.host_tools import ListArguments, SearchArguments

ENTRIES = 1000
MATCHES = 200
LINE_CHARS = 300
SEARCH_S = 20.0
NAMED_PATHS = 10
SEARCH_BYTES = 16 * 1024 * 1024
# Folders that are listed or searched only when the requested path names them.
BULKY = (".git", "node_modules", ".venv", "__pycache__")
_PROGRAM = Bind(Path(__file__).with_name("search_program.py"), "/run/orchestra/search/search_program.py")
_LIBRARY = Bind(Path(regex.__file__).parent, "/run/orchestra/search/regex")
# The note to the agent for each kind of path that the program could not search in full.
_NOTES = {
    "binary": "Binary files that match",
    "undecodable": "Not UTF-8, so only their ASCII can match unless you give their `encoding`",
    "bulky": "Not searched unless `path` names them",
    "link": "Links, which were not followed",
    "large": "Too large to search",
    "unreadable": "Could not be read",
}
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def list_files(workspace: Path, inside: str, arguments: ListArguments) -> str:
    """Lists a folder breadth first, so that the limit leaves out the deepest entries. This function blocks."""
    start = tuple(_names(workspace, inside, arguments.path))
    found: list[str] = []
    ahead = deque([start])
    while ahead and len(found) <= ENTRIES:
        names = ahead.popleft()
        try:
            for name, is_folder in _entries(workspace, names):
                found.append("/".join([*names, name]) + "/" * is_folder)
                if len(found) > ENTRIES:
                    break
                if is_folder and name not in BULKY:
                    ahead.append((*names, name))
        except OSError as error:
            if names == start:
                raise ToolFailed(f"{arguments.path}: {error.strerror}.") from None
    lines = sorted(map(_printable, found[:ENTRIES]))
    more = [f"[Only the first {ENTRIES:,}, from the top down. List a folder for more.]"] * (len(found) > ENTRIES)
    return "\n".join(lines + more) or "The folder is empty."


async def search_files(
    sandbox: Sandbox, workspace: Path, home: Path, arguments: SearchArguments, masker: SecretMasker
) -> str:
    """Searches files in a separate process, which can be killed. The result names whatever was not searched."""
    inside = sandbox.inside(workspace, WORKSPACE)
    names = _names(workspace, inside, arguments.path)
    request = {
        "pattern": translate_pattern(arguments.pattern),
        "encoding": arguments.encoding,
        "workspace": inside,
        "path": "/".join([".", *names]),
        "bulky": [name for name in BULKY if name not in names],
        "marks": {mark.hex(): name for mark, name in BYTE_ORDER_MARKS.items()},
        "matches": MATCHES + 1,
        "libraries": str(Path(sandbox.inside(_LIBRARY.source, _LIBRARY.target)).parent),
    }
    launch = Launch(
        [str(PYTHON), "-I", "-S", "-B", "-X", "utf8"],
        home,
        binds=[Bind(workspace, WORKSPACE), _PROGRAM, _LIBRARY],
        operands=[sandbox.inside(_PROGRAM.source, _PROGRAM.target)],
    )
    feed = json.dumps(request).encode()
    found = await capture(sandbox, launch, timeout_s=SEARCH_S, most_bytes=SEARCH_BYTES, feed=feed)
    if found.code:
        raise ToolFailed(f"The search failed: {found.err.strip() or f'exit code {found.code}'}.")
    matches, others = _read_reports(found.out, masker)
    shown = matches[:MATCHES]
    if found.is_cut or len(matches) > MATCHES:
        shown.append("[There are more. Narrow the pattern or the path.]")
    elif found.code is None:
        shown.append(f"[The search was ended after {SEARCH_S:g} s. Simplify the pattern, or narrow the path.]")
    elif not matches and "binary" not in others:
        spans_lines = "\n" in arguments.pattern or "\\n" in arguments.pattern
        shown.append("Nothing matches." + " Each line is searched by itself." * spans_lines)
    return "\n".join([*shown, *(_note(words, others[kind]) for kind, words in _NOTES.items() if kind in others)])


def _read_reports(output: bytes, masker: SecretMasker) -> tuple[list[str], dict[str, list[str]]]:
    """Returns the matching lines, and the other paths by their kind. A last line that was cut short is left out."""
    matches, others = [], defaultdict(list)
    for report in map(json.loads, output.split(b"\n")[:-1]):
        path = _printable(report["path"])
        if report["kind"] == "match":
            matches.append(f"{path}:{report['line']}:{_excerpt(report['text'], report['column'], masker)}")
        else:
            others[report["kind"]].append(path)
    return matches, others


def _excerpt(line: str, column: int, masker: SecretMasker) -> str:
    """Cuts a line around its match. Mask first, or the cut could leave half a secret that no longer matches."""
    masked = masker.mask_truncated_end(masker.mask_truncated_start(line))
    start = max(0, min(len(masker.whole(line[:column])) - LINE_CHARS // 3, len(masked) - LINE_CHARS))
    end = start + LINE_CHARS
    return "[…] " * (start > 0) + masked[start:end] + " […]" * (end < len(masked))


def _note(words: str, paths: Sequence[str]) -> str:
    more = f" and {len(paths) - NAMED_PATHS:,} more" if len(paths) > NAMED_PATHS else ""
    return f"[{words}: {', '.join(paths[:NAMED_PATHS])}{more}.]"


def _names(workspace: Path, inside: str, path: str) -> Sequence[str]:
    try:
        workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (names := locate(workspace, inside, path)) is None:
            raise ToolFailed(f"{path} leads outside the workspace, which is {inside}.")
        with folder_of(workspace, names[:-1]) as folder:
            os.stat(names[-1] if names else ".", dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        raise ToolFailed(f"{path}: {error.strerror}.") from None
    return names


def _entries(workspace: Path, names: Sequence[str]) -> Iterator[tuple[str, bool]]:
    with folder_of(workspace, names) as folder, os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry.name, entry.is_dir(follow_symlinks=False)


def _printable(path: str) -> str:
    return ascii(path) if _UNPRINTABLE.search(path) else path
