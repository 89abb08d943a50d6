"""Finds out whether a project's address, credential and base are right."""

import asyncio
from pathlib import Path

from orchestra.core.projects.remotes import check_base
from orchestra.git import missing_content
from orchestra.git.errors import GitFailed
from orchestra.git.forges.addresses import has_api
from orchestra.git.run import find_git
from orchestra.git.transfers import SHALLOW, list_branches
from orchestra.protocol.projects import RemoteVerdict
from orchestra.protocol.remotes import Remote


async def check_remote(remote: Remote, *, is_new: bool = True) -> RemoteVerdict:
    """Checks a remote. Its content matters only if the address or base `is_new`, so that a token can be renewed."""
    try:
        find_git()
    except GitFailed as failure:
        return RemoteVerdict(fault=f"it cannot be checked, because {failure}")
    try:
        branches = await list_branches(remote)
        branches.require(base := remote.base or branches.default or "")
        check_base(base)
        if await asyncio.to_thread(_is_shallow_folder, remote.source):
            raise GitFailed(SHALLOW, "source")
        if has_api(remote):
            await _check_token(remote)
        if is_new and (missing := str(await missing_content.on_remote(remote, base) or "")):
            cause = (
                "which Orchestra cannot fetch or push. Agents would get empty folders or pointer files in their place"
            )
            raise GitFailed(f"{base} has {missing}, {cause}", "source")
    except GitFailed as failure:
        return RemoteVerdict(fault=failure.cause, field=failure.field or "source")
    except ValueError as error:
        return RemoteVerdict(fault=str(error), field="base")
    return RemoteVerdict(fault=None, base=base)


def _is_shallow_folder(source: str) -> bool:
    return source.startswith("/") and any(Path(source, name).is_file() for name in ("shallow", ".git/shallow"))


async def _check_token(remote: Remote) -> None:
    """Checks the token against GitHub's API, because git reads a public repository without ever trying it."""
    # Imported here, so that a process that never calls GitHub loads no HTTP client.
    from orchestra.git.forges.client import ForgeFailed
    from orchestra.git.forges.connection import connect

    try:
        async with connect(remote):
            pass
    except ForgeFailed as failure:
        raise GitFailed(str(failure), "credential" if failure.is_refusal else "github_api") from None
