"""Tells the server which published branches have been merged: from the forge if it can, and otherwise from git."""

from pathlib import Path

from orchestra.git import transfers
from orchestra.git.errors import GitFailed
from orchestra.git.forges.addresses import has_api
from orchestra.host.concurrency import preload
from orchestra.host.projects import merged_commits
from orchestra.protocol.projects import MergeQuery, Merges, RemoteVersion, VersionQuery
from orchestra.protocol.rpc import REFUSED, RpcError


async def read_version(query: VersionQuery) -> RemoteVersion:
    try:
        if not has_api(query.remote):
            branches = await transfers.list_branches(query.remote)
            branches.require(base := query.remote.base or "")
            return RemoteVersion(version=branches.tips[base])
        await preload("orchestra.git.forges.merges")
        from orchestra.git.forges import merges

        return RemoteVersion(version=await merges.version(query.remote))
    except GitFailed as failure:
        raise RpcError(REFUSED, str(failure)) from None


async def find_merges(data: Path, query: MergeQuery) -> Merges:
    try:
        if not has_api(query.remote):
            return await merged_commits.find(data, query)
        await preload("orchestra.git.forges.merges")
        from orchestra.git.forges import merges

        return await merges.find(query)
    except (GitFailed, OSError) as failure:
        raise RpcError(REFUSED, str(failure)) from None
