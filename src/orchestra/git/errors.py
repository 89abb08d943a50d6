"""Turns git's errors into messages for people and agents."""

import re

from orchestra.core.text.sizes import one_line

_REFUSED = re.compile(
    r"authentication failed|could not read (username|password)|permission denied \(|returned error: 40[13]"
    r"|access denied|invalid (username|credentials)|too many authentication",
    re.IGNORECASE,
)
_ABSENT = re.compile(r"not found|does not appear to be a git repo|returned error: 404|not exported", re.IGNORECASE)
_NOISE = ("hint:", "Warning: Permanently added", "Please make sure", "and the repository exists", "@@@@")


class GitFailed(Exception):
    """A git operation failed. The message never holds a credential."""

    def __init__(self, cause: str, field: str = "") -> None:
        """`field` is the project's setting that is most likely at fault, if any. The message starts with it."""
        super().__init__(f"{field}: {cause}" if field else cause)
        self.cause, self.field = cause, field


def gist(stderr: str) -> str:
    """Condenses git's stderr to one line, without its hints."""
    lines = (line.removeprefix("fatal: ") for line in stderr.splitlines() if not line.startswith(_NOISE))
    return one_line(" ".join(lines), 600) or "git gave no reason"


def remote_fault(stderr: str, *, has_credential: bool, is_local: bool) -> GitFailed:
    """Builds the error for a failed remote operation from git's stderr."""
    said = gist(stderr)
    if re.search(r"Load key .*: ", stderr):
        return GitFailed("ssh cannot read this key. Give the whole private key, with no passphrase", "credential")
    if "Host key verification failed" in stderr:
        return GitFailed("its SSH host key is unknown or has changed. Check ~/.ssh/known_hosts on the host", "source")
    if _REFUSED.search(stderr):
        cause = "the remote refused it" if has_credential else "the remote asks for one"
        return GitFailed(f"{cause} ({said})", "credential")
    if re.search(r"returned error: 30\d", stderr):
        return GitFailed("it redirects, and a credential follows no redirect. Give the address it leads to", "source")
    if _ABSENT.search(stderr):
        hidden = "" if is_local else ", or the credential may not see it"
        return GitFailed(f"there is no repository there{hidden} ({said})", "source")
    return GitFailed(said, "source")
