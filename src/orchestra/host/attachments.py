"""Delivers attached files to an agent: into its workspace, and as images for its prompt.

The host tells the agent where a file is, because the server does not know whether it arrived.
"""

import asyncio
import os
import re
import stat
from base64 import b64decode
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from orchestra.core.messages.attachments import FOLDER, safe_name
from orchestra.host.concurrency import to_the_end
from orchestra.host.link import ServerLink
from orchestra.host.projects.paths import lock_on
from orchestra.host.runners.interface import AttemptInput, TurnContext
from orchestra.host.tools.images import ToolImages
from orchestra.host.tools.safe_paths import folder_of, replacing
from orchestra.protocol.attachments import READ_ATTACHMENT, ChunkQuery
from orchestra.protocol.history import Attached, Content, Prompt
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.protocol.turns import StartGeneration

# Each image is at most 1 MiB, so a request stays under Gemini's 20 MB, the lowest of the providers' limits.
PICTURES_PER_REQUEST = 12
ABOUT_IMAGES = re.compile(r"image|\bvision|multi-?modal|mmproj", re.IGNORECASE)
# Each copy gets this modification time, 1 January 2000. One that still has it has not been changed by an agent.
_UNTOUCHED_S = 946_684_800


class Attachments:
    def __init__(self, order: StartGeneration, workspace: Path, inside: str, link: ServerLink) -> None:
        self._generation, self._link = order.generation, link
        self._workspace, self._inside = workspace, inside
        self._opens_files = order.runner.kind == "acp" or any(tool.name == "read_file" for tool in order.tools)
        # For each attachment id: why the file is not in the workspace, or None once it is.
        self._troubles: dict[int, str | None] = {}
        self._pictures: dict[int, bytes] = {}
        self.of_tools = ToolImages()

    async def deliver(self, turn: TurnContext) -> None:
        """Copies attached files into the workspace before a turn.

        Files of earlier turns are checked once too, because the workspace may be newer than they are.
        """
        # A cached image may have been redacted since the last turn.
        self._pictures.clear()
        if not self._opens_files:
            return
        new = files_of(turn.wake)
        for file in files_in(entry.content for entry in turn.wake.history):
            if file in new or file.id not in self._troubles:
                trouble = self._troubles[file.id] = await self._place(file)
                if trouble and file in new:
                    await turn.note(f"did not get the attachment {file.name}: {trouble}.")

    async def pictures(self, files: Sequence[Attached]) -> dict[int, bytes]:
        """Returns the scaled copies of the last few images among these files, by id."""
        wanted = [file.id for file in files if file.image_tokens][-PICTURES_PER_REQUEST:]
        held = self.of_tools.pictures
        for each in wanted:
            if each >= 0 and each not in self._pictures:
                self._pictures[each] = b""
                with suppress(RpcError):
                    self._pictures[each] = await self._fetch(each, picture=True)
        return {each: picture for each in wanted if (picture := held.get(each) or self._pictures.get(each))}

    async def content(self, file: Attached) -> bytes:
        """Fetches the server's copy of a file, which no agent can have changed. Raises `RpcError` if it is gone."""
        return b"".join([chunk async for chunk in self._chunks(file)])

    async def scaled_copy(self, file: Attached) -> bytes:
        return await self._fetch(file.id, picture=True)

    def told(self, files: Sequence[Attached], shown: Collection[int], *, opens_files: bool = True) -> str:
        """Returns the note that tells an agent where these files are, and which are shown as images.

        `opens_files` is whether the agent had a workspace when it got them, so that an old prompt keeps its note.
        The note is not marked as untrusted, so it holds only sanitised file names.
        """
        lines = []
        for file in files:
            name, facts = safe_name(file.id, file.name), []
            if opens_files and (trouble := self._troubles.get(file.id)):
                facts.append(f"is not in the workspace, because {trouble}")
            elif opens_files:
                facts.append(f"is at {self._inside}/{FOLDER}/{name}")
            if file.id in shown:
                facts.append("is shown below")
            elif file.media_type.startswith("image/") and file.media_type != "image/svg+xml":
                facts.append("cannot be shown to you, so do not guess at what it shows")
            lines += [f"- Attachment {file.id} {', and '.join(facts)}"] if facts else []
        return "\n".join(["Files that were attached in this channel:", *lines]) if lines else ""

    def with_earlier_files(self, history: Sequence[Content]) -> list[Content]:
        """Returns the history, with the paths of files that came while the agent had no workspace.

        They are added to the first prompt for which it had one.
        """
        contents, untold = list(history), dict[int, Attached]()
        for place, content in enumerate(history):
            if isinstance(content, Prompt) and not content.opens_files:
                untold |= {file.id: file for file in content.attachments}
            elif isinstance(content, Prompt) and untold:
                placed = [file for file in untold.values() if not self._troubles.get(file.id)]
                paths = [f"- {self._inside}/{FOLDER}/{safe_name(file.id, file.name)}" for file in placed]
                note = "\n".join(["Files that were attached earlier are now in your workspace:", *paths])
                contents[place] = content.model_copy(update={"text": f"{content.text}\n\n{note}"}) if paths else content
                untold = {}
        return contents

    async def _place(self, file: Attached) -> str | None:
        """Copies a file into the workspace unless it is there. Returns the cause of a failure, or None.

        No link is followed: one in the folder's place is an error, and one in the file's place is replaced.
        """
        name = safe_name(file.id, file.name)
        try:
            self._workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
            async with lock_on(self._workspace / FOLDER / name):
                with folder_of(self._workspace, [FOLDER], create=True) as folder:
                    with suppress(FileNotFoundError):
                        if stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                            return None
                    await self._copy(file, folder, name)
        except RpcError as refusal:
            return str(refusal)
        except NotADirectoryError:
            return f"{FOLDER} in the workspace is a link or a file, not a folder"
        except OSError as error:
            return f"the host could not write it ({error.strerror})"
        return None

    async def _copy(self, file: Attached, folder: int, name: str) -> None:
        with replacing(folder, name) as copy:
            async for chunk in self._chunks(file):
                await to_the_end(asyncio.to_thread(copy.write, chunk))
            copy.flush()
            os.utime(copy.fileno(), (_UNTOUCHED_S, _UNTOUCHED_S))

    async def _chunks(self, file: Attached) -> AsyncIterator[bytes]:
        number = size = 0
        while size < file.size:
            if not (chunk := await self._fetch(file.id, number)):
                raise RpcError(REFUSED, "the server has only part of it")
            yield chunk
            number, size = number + 1, size + len(chunk)

    async def _fetch(self, attachment: int, number: int = 0, *, picture: bool = False) -> bytes:
        query = ChunkQuery(generation=self._generation, attachment=attachment, number=number, picture=picture)
        return b64decode((await self._link.deliver(READ_ATTACHMENT, query)).base64)


def files_in(contents: Iterable[Content]) -> list[Attached]:
    """Returns the files attached to these contents, each once, in the order of their last appearance."""
    files = [file for content in contents if content.kind != "response" for file in content.attachments]
    return list(dict.fromkeys(reversed(files)))[::-1]


def files_of(wake: AttemptInput) -> list[Attached]:
    """Returns the files attached to the current turn's prompts."""
    return files_in(entry.content for entry in wake.history if entry.turn == wake.turn)


def media_type_of(picture: bytes) -> str:
    return "image/png" if picture.startswith(b"\x89PNG") else "image/jpeg"


def holds_only_copies(path: Path) -> bool:
    """Returns whether a path is the attachments folder, and holds only unchanged copies of the server's files."""
    if path.name != FOLDER or path.is_symlink() or not path.is_dir():
        return False
    return all(is_untouched(each.lstat()) for each in path.iterdir())


def is_untouched(facts: os.stat_result) -> bool:
    """Returns whether a file in the attachments folder is still as the host wrote it."""
    return stat.S_ISREG(facts.st_mode) and facts.st_mtime == _UNTOUCHED_S
