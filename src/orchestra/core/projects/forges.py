"""Tells which forge holds a project's repository, and where its API is."""

from typing import Literal

from orchestra.core.projects.remotes import host_and_path

# Forgejo has Gitea's API.
ForgeKind = Literal["github", "gitea", "gitlab"]

FORGE_NAMES: dict[ForgeKind, str] = {"github": "GitHub", "gitea": "Gitea", "gitlab": "GitLab"}
_GITHUB = ("github.com", "www.github.com", "ssh.github.com")


def github_api_of(source: str, stated: str | None) -> str | None:
    return stated or ("https://api.github.com" if host_and_path(source)[0] in _GITHUB else None)
