"""Derives a project's repository on its forge, and links to its pages, from its remote."""

from urllib.parse import quote, unquote, urlencode, urlsplit

from orchestra.core.projects.forges import API_PATHS
from orchestra.core.projects.remotes import host_and_path, server_of
from orchestra.git.credentials import is_web, login_of
from orchestra.protocol.remotes import Remote


def repository_of(remote: Remote) -> str | None:
    """Returns the repository's path, such as `owner/name`, quoted for a URL. None if it is on no forge."""
    path = unquote(host_and_path(remote.source)[1]).removesuffix(".git")
    if remote.forge != "gitlab":
        names = path.split("/")[-2:]
    else:
        # Groups nest, so only the API's address tells a group from the prefix under which GitLab is served.
        prefix = unquote(urlsplit(_site_of_api(remote)).path).strip("/") if is_web(remote.source) else ""
        names = path.removeprefix(f"{prefix}/").split("/")
    if not remote.forge_api or len(names) < 2 or {"", ".", ".."} & set(names):
        return None
    return quote("/".join(names))


def has_api(remote: Remote) -> bool:
    """Returns whether a forge's API can be used for a remote. An SSH key can push, but an API takes only tokens."""
    return bool(repository_of(remote) and login_of(remote))


def compare_link(remote: Remote, branch: str) -> str | None:
    """Returns the URL of the page on which a person opens the branch's pull request, or None if there is no forge."""
    if (repository := repository_of(remote)) is None:
        return None
    page, base = f"{quote(_site(remote), safe=':/[]%')}/{repository}", remote.base or ""
    if remote.forge == "gitlab":
        query = {"merge_request[source_branch]": branch, "merge_request[target_branch]": base}
        return f"{page}/-/merge_requests/new?{urlencode(query)}"
    return f"{page}/compare/{quote(base)}...{quote(branch)}?expand=1"


def _site(remote: Remote) -> str:
    if remote.forge != "github":
        return _site_of_api(remote)
    if is_web(remote.source):
        return "://".join(server_of(remote.source))
    return f"https://{host_and_path(remote.source)[0].replace('ssh.github.com', 'github.com')}"


def _site_of_api(remote: Remote) -> str:
    return (remote.forge_api or "").rstrip("/").removesuffix(API_PATHS[remote.forge])
