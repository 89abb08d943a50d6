"""Validates a project's git address and base branch, and names the branches that agents work on."""

import re
from urllib.parse import urlsplit

_SCP = re.compile(r"(?:\w[\w.-]*@)?(?P<host>\w[\w.-]*):(?!:|//)(?P<path>[^\s-]\S*)")
_TOKEN = re.compile(r"gh[a-z]_|github_pat_|glpat-|.{31}")
_BAD_BRANCH = re.compile(r"^[-/.]|[/.]$|\.lock(/|$)|\.\.|//|/\.|@\{|^@$|^HEAD$|[\x00-\x20\x7f~^:?*\[\\]")


def branch_of(channel: str) -> str:
    return f"orchestra/{channel}"


def own_branch(agent: str) -> str:
    """Returns the name of an agent's own branch, which is never pushed.

    It cannot be nested under the channel's branch, because git allows no branch name to be a folder of another.
    """
    return f"agents/{agent}"


def own_folder(project: str, agent: str) -> str:
    return f"{project}@{agent}"


def project_of_folder(folder: str) -> str:
    """Returns the name of the project whose checkout or worktree a folder of the workspace would be."""
    return folder.partition("@")[0]


def check_source(source: str) -> str:
    """Validates and normalises a project's git address, or raises ValueError.

    Only known forms pass, because git also accepts addresses that run a command, and reads a leading dash as an option.
    """
    source = source.strip()
    if not source.isprintable():
        raise ValueError("has a line break or another control character")
    if source.startswith("/") or _SCP.fullmatch(source):
        return source
    parts = urlsplit(source)
    has_host = bool(parts.hostname) and not parts.netloc.rpartition("@")[2].startswith("-")
    if not (parts.scheme == "file" or (parts.scheme in ("https", "http", "ssh", "git") and has_host)):
        raise ValueError("must be an https://, ssh:// or git:// address, user@host:path, or an absolute path")
    if parts.password or (parts.scheme != "ssh" and _TOKEN.match(parts.username or "")):
        raise ValueError("must not hold a password or token; put that in credential, which is stored encrypted")
    return parts.scheme + source[len(parts.scheme) :]


def is_ref_name(name: str) -> bool:
    """Whether git takes a text as the name of one ref, and not as an option, a pattern or a forced refspec."""
    return not (_BAD_BRANCH.search(name) or name.startswith("+"))


def check_base(base: str) -> str:
    base = base.strip().removeprefix("refs/heads/")
    if not base or _BAD_BRANCH.search(base):
        raise ValueError(f"{base[:60]!r} is not the name of a branch")
    if f"{base}/".startswith(branch_of("")):
        raise ValueError(f"channels push to {branch_of('')}…, so a base cannot lie there")
    return base


def host_and_path(source: str) -> tuple[str, str]:
    """Returns the host and the path of a git address. Both are empty for a local path."""
    if source.startswith("/"):
        return "", ""
    if scp := _SCP.fullmatch(source):
        return scp["host"].lower(), scp["path"].strip("/")
    parts = urlsplit(source)
    return (parts.hostname, parts.path.strip("/")) if parts.hostname else ("", "")


def server_of(source: str) -> tuple[str, str]:
    """Returns the scheme and the host with its port, which identify the server that gets a project's credential."""
    if "://" not in source:
        return "", host_and_path(source)[0]
    parts = urlsplit(source)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()
