"""Derives a project's GitHub repository and links from its remote."""

from urllib.parse import quote, unquote, urlsplit

from orchestra.core.projects.remotes import host_and_path
from orchestra.git.credentials import is_web, login_of
from orchestra.protocol.remotes import Remote


def repository_of(remote: Remote) -> str | None:
    """Returns the repository's `owner/name`, quoted for a URL, or None if it is not on GitHub."""
    names = unquote(host_and_path(remote.source)[1]).removesuffix(".git").split("/")[-2:]
    if not remote.forge_api or len(names) < 2 or {"", ".", ".."} & set(names):
        return None
    return quote("/".join(names))


def has_api(remote: Remote) -> bool:
    """Returns whether GitHub's API can be used for a remote. An SSH key can push, but the API takes only tokens."""
    return bool(repository_of(remote) and login_of(remote))


def compare_link(remote: Remote, branch: str) -> str | None:
    """Returns the URL of the page on which a person opens the branch's pull request, or None if it is not on GitHub."""
    if (repository := repository_of(remote)) is None:
        return None
    site = f"https://{host_and_path(remote.source)[0].replace('ssh.github.com', 'github.com')}"
    if is_web(remote.source):
        parts = urlsplit(remote.source)
        site = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return f"{quote(site, safe=':/[]')}/{repository}/compare/{quote(remote.base or '')}...{quote(branch)}?expand=1"
