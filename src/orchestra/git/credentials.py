"""Passes a project's credential to git, through a variable or an unnamed file, and only for the source's own host."""

import base64
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from orchestra.core.projects.remotes import host_and_path
from orchestra.core.types import MASK
from orchestra.git.errors import GitFailed
from orchestra.protocol.remotes import Remote

# The shell's own printf starts no program, so the values reach no command line.
_HELPER = r'!f() { test "$1" != get || printf "username=%s\npassword=%s\n" "$GIT_AS_USER" "$GIT_AS_TOKEN"; }; f'
_OWN_SET_UP = """
    HOME USER LOGNAME XDG_CONFIG_HOME XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK GIT_SSH GIT_SSH_COMMAND
    GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM
"""
_NETWORK = """
    http_proxy https_proxy all_proxy no_proxy HTTPS_PROXY ALL_PROXY NO_PROXY
    SSL_CERT_FILE SSL_CERT_DIR GIT_SSL_CAINFO GIT_SSL_CAPATH
"""


@dataclass(frozen=True)
class GitCredentials:
    env: dict[str, str] = field(repr=False)
    config: list[tuple[str, str]] = field(default_factory=list)


def is_key(credential: str | None) -> bool:
    return "PRIVATE KEY-----" in (credential or "")


def is_web(source: str) -> bool:
    return source.startswith(("https://", "http://"))


def is_ssh(source: str) -> bool:
    return bool(host_and_path(source)[0]) and not is_web(source) and not source.startswith(("git://", "file://"))


def serves_git(remote: Remote) -> bool:
    """Returns whether git itself uses the credential. With an SSH address, a token serves only the forge's API."""
    return bool(remote.credential) and (is_ssh if is_key(remote.credential) else is_web)(remote.source)


def login_of(remote: Remote) -> tuple[str, str] | None:
    """Returns the user name and token of a credential, or None if it is not a token."""
    if not remote.credential or is_key(remote.credential):
        return None
    user, colon, token = remote.credential.partition(":")
    if colon:
        return user, token
    named = urlsplit(remote.source).username if is_web(remote.source) else None
    return unquote(named or "x-access-token"), remote.credential


def spellings(remote: Remote) -> list[str]:
    """Returns every form in which the credential could appear in a text, longest first."""
    found = [remote.credential or ""]
    if login := login_of(remote):
        found += [login[1], base64.b64encode(":".join(login).encode()).decode()]
    else:
        found += [line for line in found[0].splitlines() if len(line) >= 16 and "-----" not in line]
    return sorted(filter(None, found), key=len, reverse=True)


def without_credential(text: str, remote: Remote) -> str:
    for secret in spellings(remote):
        text = text.replace(secret, MASK)
    return text


def require_usable(remote: Remote) -> None:
    if is_key(remote.credential) and is_web(remote.source):
        raise GitFailed("an SSH key needs an SSH address as the source. For this one, give a token", "credential")
    if login := login_of(remote):
        if login[0].startswith(("ssh-", "ecdsa-")) or login[1].startswith(("ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-")):
            raise GitFailed("this is a public SSH key. Give the private one", "credential")
        if not (login[1] and login[1].isascii() and "".join(login).isprintable()):
            raise GitFailed("must be a token or user:token on one line, or a whole private SSH key", "credential")


@contextmanager
def access_to(remote: Remote) -> Iterator[GitCredentials]:
    """Yields the environment and configuration with which git reaches a remote.

    If git uses the credential, the user's own git configuration is ignored: it could store the credential, or send it
    elsewhere.
    """
    require_usable(remote)
    env = _from_environment(_NETWORK)
    if not serves_git(remote):
        yield GitCredentials(env | _from_environment(_OWN_SET_UP))
        return
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "HOME": os.devnull}
    if login := login_of(remote):
        parts = urlsplit(remote.source)
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        config = [(f"credential.{origin}.helper", _HELPER), ("http.followRedirects", "false")]
        yield GitCredentials(env | {"GIT_AS_USER": login[0], "GIT_AS_TOKEN": login[1]}, config)
    else:
        with _key_file(f"{remote.credential}\n") as key:
            yield GitCredentials(env | {"GIT_SSH_COMMAND": _ssh_command(key), "GIT_SSH_VARIANT": "ssh"})


def _from_environment(names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names.split() if name in os.environ}


def _ssh_command(key: str) -> str:
    known = Path.home() / ".ssh" / "known_hosts"
    with suppress(OSError):
        known.parent.mkdir(mode=0o700, exist_ok=True)
    options = ["BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", "StrictHostKeyChecking=accept-new"]
    options += ["ConnectTimeout=20", f'UserKnownHostsFile="{known}"']
    return shlex.join(["ssh", "-F", os.devnull, "-i", key, *(f"-o{option}" for option in options)])


@contextmanager
def _key_file(key: str) -> Iterator[str]:
    """Yields the path of a temporary file with an SSH key. On Linux it is only in memory, so a crash leaves nothing."""
    if sys.platform == "linux":
        with os.fdopen(os.memfd_create("key"), "w", encoding="utf-8") as file:
            os.fchmod(file.fileno(), 0o600)
            print(key, end="", file=file, flush=True)
            # ssh closes the descriptors that it inherits, so it has to open this process's through /proc.
            yield f"/proc/{os.getpid()}/fd/{file.fileno()}"
    else:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            print(key, end="", file=file, flush=True)
            yield file.name
