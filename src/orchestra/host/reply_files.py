"""Sends the server the workspace files that `attach_file` names, and those that a reply links to."""

import asyncio
import os
import stat
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestra.core.errors import Refusal
from orchestra.core.messages.attachments import HOLDS_A_SECRET, attached_text, delivered_id, require_size
from orchestra.core.messages.file_links import FileLink, hands_over
from orchestra.core.messages.markdown import file_links_in
from orchestra.core.projects.remotes import project_of_folder
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.git.missing_content import is_pointer
from orchestra.host.attachments import is_untouched
from orchestra.host.link import ServerLink
from orchestra.host.runners.interface import TurnContext
from orchestra.host.tools.results import ToolFailed
from orchestra.host.tools.safe_paths import folder_of, locate, open_to_read
from orchestra.protocol.reply_files import BEGIN_FILE, FINISH_FILE, WRITE_FILE, FileChunk, NewFile, TurnFile
from orchestra.protocol.rpc import RpcError
from orchestra.protocol.turns import FoundLink, StartGeneration

_FAILURES_IN_A_NOTE = 3


@dataclass(frozen=True)
class _Found:
    # The path's components below the workspace, none of them a link.
    names: Sequence[str]
    # The last part of the path as the agent gave it.
    name: str
    is_regular: bool
    # Whether it is the host's unchanged copy of an attachment.
    is_a_copy: bool


class _NotAttached(Exception):
    """Its message is the cause, and continues "… was not attached: "."""


class ReplyFileSender:
    def __init__(
        self, order: StartGeneration, workspace: Path, inside: str, link: ServerLink, masker: SecretMasker
    ) -> None:
        self._order, self._workspace, self._inside = order, workspace, inside
        self._link, self._masker = link, masker
        # The server checks this again. An agent with no workspace must not learn even whether a file exists.
        self._opens_files = order.runner.kind == "acp" or any(tool.name == "read_file" for tool in order.tools)
        # A coding agent's calls may overlap, and the server takes one file of a turn at a time.
        self._sending = asyncio.Lock()

    async def attach(self, path: str, turn: TurnContext) -> str:
        """Runs `attach_file` for a path, and returns its result."""
        # Models also write a path as they would for a shell, or in a link.
        meant = FileLink(path.strip().strip("\"'`<>").replace("\\ ", " "))
        if (found := await asyncio.to_thread(self._find, [path, *meant.paths])) is None:
            raise ToolFailed(f"There is no file {path} in the workspace, which is {self._inside}. Put it there first.")
        try:
            _, size = await self._send(found, turn, is_for_link=False)
        except _NotAttached as cause:
            raise ToolFailed(f"{path} was not attached: {cause}.") from None
        return f"{attached_text(path, size)} If you change it, attach it again."

    async def attach_linked(self, texts: Sequence[str], turn: TurnContext) -> list[FoundLink]:
        """Sends the files that these texts link to, and returns each link that leads to something in the workspace.

        The channel is told of a file that cannot be sent, since the agent has finished.
        """
        if not (self._opens_files and any("](" in text for text in texts)):
            return []
        links = await asyncio.to_thread(self._find_linked, texts)
        sent: dict[tuple[str, ...], int | None] = {}
        failures = []
        for link, found in links:
            if tuple(found.names) not in sent and self._hands_over(link, found):
                sent[tuple(found.names)] = None
                try:
                    sent[tuple(found.names)], _ = await self._send(found, turn, is_for_link=True)
                except _NotAttached as cause:
                    failures.append(f"{found.name}: {cause}")
        if failures:
            more = f"; and {len(rest)} more" if (rest := failures[_FAILURES_IN_A_NOTE:]) else ""
            await turn.note(f"could not attach {'; '.join(failures[:_FAILURES_IN_A_NOTE])}{more}.")
        return [FoundLink(target=link.target, attachment=sent.get(tuple(found.names))) for link, found in links]

    def _hands_over(self, link: FileLink, found: _Found) -> bool:
        projects = [project.name for project in self._order.projects]
        is_in_project = len(found.names) > 1 and project_of_folder(found.names[0]) in projects
        return found.is_regular and hands_over(link, found.names, is_in_project=is_in_project)

    def _find_linked(self, texts: Sequence[str]) -> list[tuple[FileLink, _Found]]:
        """Leaves out a link to the copy of an attachment, since the server passes on its own."""
        links = file_links_in(*map(self._masker.whole, texts))
        return [(link, found) for link in links if (found := self._find(link.paths)) and not found.is_a_copy]

    def _find(self, paths: Sequence[str]) -> _Found | None:
        """Returns the first of these paths that exists in the workspace."""
        for path in paths:
            with suppress(OSError, ValueError):
                if (names := locate(self._workspace, self._inside, path)) is None:
                    continue
                with folder_of(self._workspace, names[:-1]) as folder:
                    facts = os.stat(names[-1] if names else ".", dir_fd=folder, follow_symlinks=False)
                is_a_copy = bool(delivered_id("/".join(names))) and is_untouched(facts)
                return _Found(names, path.rstrip("/").rpartition("/")[2], stat.S_ISREG(facts.st_mode), is_a_copy)
        return None

    async def _send(self, found: _Found, turn: TurnContext, *, is_for_link: bool) -> tuple[int, int]:
        """Sends a file as it is now, and returns its id and its size."""
        attempt = {"generation": self._order.generation, "turn": turn.wake.turn, "attempt": turn.wake.attempt}
        path, name = self._masker.whole("/".join(found.names)), self._masker.whole(found.name)
        try:
            async with self._sending:
                data = await asyncio.to_thread(self._read, found)
                new = NewFile(**attempt, path=path, name=name, size=len(data), is_for_link=is_for_link)
                begun = await self._link.deliver(BEGIN_FILE, new)
                if step := begun.chunk_bytes:
                    which = TurnFile(**attempt, attachment=begun.attachment)
                    for number, start in enumerate(range(0, len(data), step)):
                        async with self._link.bulk:
                            text = b64encode(data[start : start + step]).decode()
                            await self._link.deliver(WRITE_FILE, FileChunk(**dict(which), number=number, base64=text))
                    await self._link.deliver(FINISH_FILE, which)
        except (RpcError, Refusal) as refusal:
            raise _NotAttached(str(refusal)) from None
        except OSError as error:
            raise _NotAttached(f"the host could not read it ({error.strerror})") from None
        return begun.attachment, len(data)

    def _read(self, found: _Found) -> bytes:
        """Reads a whole file at once, so that a program that goes on writing cannot change it during the transfer."""
        not_regular = _NotAttached("it is not a regular file. For a folder, attach an archive of it")
        if not found.is_regular:
            raise not_regular
        with folder_of(self._workspace, found.names[:-1]) as folder:
            descriptor = open_to_read(folder, found.names[-1])
        try:
            if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                raise not_regular
            require_size(status.st_size)
            with os.fdopen(descriptor, "rb", closefd=False) as file:
                data = file.read(status.st_size)
        finally:
            os.close(descriptor)
        if is_pointer(data):
            raise _NotAttached("it is only a Git LFS pointer, without the file that it stands for")
        if self._masker.finds_in_file(data):
            raise _NotAttached(HOLDS_A_SECRET)
        return data
