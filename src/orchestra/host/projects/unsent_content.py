"""Refuses to publish a submodule or a Git LFS pointer whose content would stay behind."""

from pathlib import Path

from orchestra.git import missing_content
from orchestra.host.projects.mirror import Fetched
from orchestra.host.tools.results import ToolFailed


async def require_all_content(received: Path, fetched: Fetched, commit: str, fork: str) -> None:
    """Those that the remote has already may stay, so that a project which has some can still be worked on."""
    missing = await missing_content.added_by(received, commit, [*fetched.tips, fork])
    advice = []
    if missing.submodules:
        advice.append("To add a repository's files, run `git rm --cached FOLDER`, move its .git away and add it again.")
    if missing.pointers:
        advice.append("Take it out of every unpublished commit. Commit the file itself without LFS, or ask a human.")
    if advice:
        cause = f"the branch adds or changes {missing}, whose content Orchestra cannot push"
        raise ToolFailed(f"Nothing was pushed: {cause}. {' '.join(advice)}")
