"""Finds out whether a project's address, credential and base are right."""

from orchestra.protocol.projects import RemoteVerdict
from orchestra.protocol.remotes import Remote


async def check_remote(remote: Remote) -> RemoteVerdict:
    raise NotImplementedError
