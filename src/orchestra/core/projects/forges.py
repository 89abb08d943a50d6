"""Tells which forge holds a project's repository, and where its API is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol
from urllib.parse import urlsplit

from orchestra.core.projects.remotes import host_and_path, server_of

# Forgejo has Gitea's API.
ForgeKind = Literal["github", "gitea", "gitlab"]
ForgeSetting = Literal["github", "gitea", "forgejo", "gitlab", "none"]

FORGE_NAMES: dict[ForgeKind, str] = {"github": "GitHub", "gitea": "Gitea", "gitlab": "GitLab"}
API_PATHS: dict[ForgeKind, str] = {"github": "/api/v3", "gitea": "/api/v1", "gitlab": "/api/v4"}
# The most folders that a GitLab is looked for under.
_DEEPEST_PREFIX = 3


@dataclass(frozen=True)
class ForgeApi:
    kind: ForgeKind
    url: str


_KNOWN_HOSTS = {
    **dict.fromkeys(["github.com", "www.github.com", "ssh.github.com"], ForgeApi("github", "https://api.github.com")),
    **dict.fromkeys(
        ["gitlab.com", "www.gitlab.com", "altssh.gitlab.com"], ForgeApi("gitlab", "https://gitlab.com/api/v4")
    ),
    "codeberg.org": ForgeApi("gitea", "https://codeberg.org/api/v1"),
    "gitea.com": ForgeApi("gitea", "https://gitea.com/api/v1"),
}


class ForgeSettings(Protocol):
    """A project, as it is stored or as it is about to be."""

    @property
    def source(self) -> str: ...
    @property
    def forge(self) -> ForgeSetting | None: ...
    @property
    def forge_api(self) -> str | None: ...
    @property
    def github_api(self) -> str | None: ...


def forge_of(project: ForgeSettings, detected_api: str | None) -> ForgeApi | None:
    """Returns a project's forge: as its settings state it, or else by its host, as detected, or at the usual place."""
    if project.forge == "none":
        return None
    if project.github_api:
        return ForgeApi("github", project.github_api)
    kind: ForgeKind | None = "gitea" if project.forge == "forgejo" else project.forge
    known = _KNOWN_HOSTS.get(host_and_path(project.source)[0])
    if project.forge_api:
        kind = kind or _kind_at(project.forge_api) or (known.kind if known else None)
        return _stated(kind, project.forge_api) if kind else None
    detected = ForgeApi(found, detected_api) if detected_api and (found := _kind_at(detected_api)) else None
    candidates = [known, detected, *(usual_places(project.source) if kind else ())]
    return next((each for each in candidates if each and kind in (None, each.kind)), None)


def needs_detection(project: ForgeSettings) -> bool:
    """Returns whether to ask a project's server which forge it is. Only a web address says where to ask."""
    is_settled = project.forge == "none" or stated_api(project) or host_and_path(project.source)[0] in _KNOWN_HOSTS
    return not is_settled and server_of(project.source)[0] in ("http", "https")


def stated_api(project: ForgeSettings) -> str | None:
    return project.forge_api or project.github_api


def usual_places(source: str) -> Iterator[ForgeApi]:
    """Yields where each forge would have its API if it held `source`. For a web address, all are at its origin."""
    (scheme, server), (host, path) = server_of(source), host_and_path(source)
    *folders, _ = path.split("/")
    if not (host and folders) or {".", ".."} & set(folders):
        return
    if scheme in ("http", "https"):
        sites = ["/".join([f"{scheme}://{server}", *folders[:depth]]) for depth in range(len(folders))]
    else:
        sites = [f"https://[{host}]" if ":" in host else f"https://{host}"]
    # Gitea has no nested groups, so all before the owner is its prefix. GitLab's may end anywhere.
    places: dict[ForgeKind, list[str]] = {
        "gitea": sites[-1:],
        "github": sites[:1],
        "gitlab": sites[: _DEEPEST_PREFIX + 1],
    }
    yield from (ForgeApi(kind, site + API_PATHS[kind]) for kind in places for site in places[kind])


def _kind_at(api: str) -> ForgeKind | None:
    parts = urlsplit(api)
    if parts.hostname == "api.github.com":
        return "github"
    return next((kind for kind, path in API_PATHS.items() if parts.path.rstrip("/").endswith(path)), None)


def _stated(kind: ForgeKind, url: str) -> ForgeApi:
    """Takes a site's address for its API's too. GitHub's cannot be completed, since it may be a host of its own."""
    url = url.rstrip("/")
    return ForgeApi(kind, url if kind == "github" or _kind_at(url) else url + API_PATHS[kind])
