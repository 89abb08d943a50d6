"""The `orchestra export` command, which saves a channel's transcript from a running server."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import httpx2

from orchestra.cli.server_client import channel_client, checked, for_terminal
from orchestra.core.errors import Invalid, Unavailable

_BY_SUFFIX = {".md": "md", ".csv": "csv", ".html": "html", ".htm": "html"}


def export_channel(channel: str, format: str | None, output: Path | None) -> None:
    asked = {"format": format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "jsonl")}
    with (
        _opened(output) as file,
        channel_client(channel) as client,
        client.stream("GET", "/export", params=asked) as response,
    ):
        checked(response)
        try:
            if file.isatty():
                file.writelines(f"{for_terminal(line)}\n".encode() for line in response.iter_lines())
            else:
                file.writelines(response.iter_bytes())
        except httpx2.TransportError:
            raise Unavailable("the export was cut short: the server stopped, or your access ended") from None


@contextmanager
def _opened(output: Path | None) -> Iterator[BinaryIO]:
    """Opens the export's destination. An existing file is replaced only once the export is complete."""
    if output is None:
        yield sys.stdout.buffer
        return
    try:
        # A device or a pipe must be written to, not replaced.
        if output.exists() and not output.is_file():
            with output.open("wb") as file:
                yield file
            return
        target = output.resolve()
        with TemporaryDirectory(prefix=".export-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
    except OSError as error:
        raise Invalid(f"cannot write {output}: {error.strerror}") from None
