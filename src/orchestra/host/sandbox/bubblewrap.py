"""Builds bubblewrap's options, including the system files that every sandbox shows."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from orchestra.host.sandbox.launch import HOME, WORKSPACE, Bind, Launch, borrowed_objects

EMPTY = "/run/empty"
# The subfolders of a program's temporary folder, and where it sees each.
TEMPORARY = {"tmp": "/tmp", "var-tmp": "/var/tmp", "shm": "/dev/shm"}
# Without `--new-session`, a program could type into the terminal that the host was started from.
_ISOLATION = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
# Root without capabilities cannot create a nested sandbox, as Codex does. Outside, the files still belong to root.
_NOT_ROOT = ["--uid", "65534", "--gid", "65534"]

FOLDERS = [Path(name) for name in ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")]
PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]

# The entries of /etc that a sandbox shows. It is an allowlist, because services keep their passwords in /etc under any
# name, often readable by all.
_ETC = """
    alternatives ca-certificates crypto-policies debian_version fonts gai.conf group host.conf hosts java java-*
    ld.so.cache ld.so.conf ld.so.conf.d locale.alias localtime magic maven/logging maven/m2.conf mime.types
    nsswitch.conf os-release passwd perl pki/ca-trust pki/java pki/tls/cert.pem pki/tls/certs pki/tls/openssl.cnf
    protocols python3 python3.* resolv.conf services ssl/ca-bundle.pem ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo
    timezone
"""
# Some systems keep here the certificates that /etc/ssl links to.
_CERTIFICATES = Path("/var/lib/ca-certificates")
_LOCAL_SETTINGS = Path("/usr/local/etc")


def options(
    launch: Launch,
    env: Mapping[str, str],
    installed: Sequence[Path],
    hidden: Sequence[Path],
    temporary: Path | None = None,
) -> list[str]:
    """Returns bubblewrap's options for a launch.

    `installed` paths are mounted read-only at their host paths. `hidden` paths are covered wherever a mount would
    expose them. Every tmpfs is read-only, because its files would take memory that no process accounts for. Without a
    `temporary` folder, that includes /tmp.
    """
    links = [folder for folder in FOLDERS if folder.is_symlink()]
    folders = [folder for folder in FOLDERS if folder.is_dir() and folder not in links]
    hidden = [*hidden, *private()]
    shown = _outermost([*folders, *settings(), *installed, *launch.shown], hidden)

    # A link stays a link, because Node looks for a script's modules beside its real path.
    leads = {path: path.resolve() for path in installed if path.is_symlink() and path.resolve() in installed}
    mounts = [
        (path, ["--symlink", str(leads[path]), str(path)] if path in leads else ["--ro-bind", str(path), str(path)])
        for path in shown
    ]
    mounts += _covers([path for path in shown if path not in leads], hidden)
    own = [Bind(launch.home, HOME, writable=True), *launch.binds]
    own += [Bind(launch.workspace, WORKSPACE, writable=True)] if launch.workspace else []
    borrowed = [borrowed_objects(bind.source) for bind in own if bind.target == WORKSPACE]
    own += [bind for bind in borrowed if bind.source.exists()]
    mounts += [
        (Path(bind.target), ["--bind" if bind.writable else "--ro-bind", str(bind.source), bind.target]) for bind in own
    ]

    words = [*_ISOLATION, "--proc", "/proc", "--dev", "/dev", "--dir", EMPTY]
    for name, target in TEMPORARY.items():
        words += ["--bind", str(temporary / name), target] if temporary else ["--tmpfs", target]
    words += ["--share-net"] if launch.network else []
    words += _NOT_ROOT if os.getuid() == 0 else []
    for link in links:
        words += ["--symlink", str(link.readlink()), str(link)]
    # A mount hides what was mounted below it before, so the outer ones go first.
    for _, mount in sorted(mounts, key=lambda mount: len(mount[0].parts)):
        words += mount
    for name, value in env.items():
        words += ["--setenv", name, value]
    covers = [str(target) for target, mount in mounts if mount[0] == "--tmpfs"]
    for target in ("/", "/dev", *covers, *([] if temporary else TEMPORARY.values())):
        words += ["--remount-ro", target]
    return [*words, "--chdir", WORKSPACE if launch.workspace else EMPTY]


def _outermost(paths: Sequence[Path], hidden: Sequence[Path]) -> list[Path]:
    """Drops each path that a parent's mount already shows.

    Mounting on a symbolic link inside that parent would fail.
    """
    kept: dict[Path, None] = {}
    covered = set(hidden)
    for path in sorted(paths, key=lambda path: len(path.parts)):
        nearest = next((parent for parent in path.parents if parent in kept or parent in covered), None)
        if nearest is None or nearest in covered:
            kept[path] = None
    return list(kept)


def _covers(shown: Sequence[Path], hidden: Sequence[Path]) -> Iterator[tuple[Path, list[str]]]:
    for path in shown:
        real = path.resolve()
        for secret in hidden:
            if secret.is_relative_to(real) and secret.exists():
                target = path / secret.relative_to(real)
                yield target, ["--tmpfs", str(target)] if secret.is_dir() else ["--ro-bind", "/dev/null", str(target)]


def settings() -> list[Path]:
    """Returns the system configuration to mount. It is checked each time, as a laptop's resolv.conf comes and goes."""
    return [path for path in _settings() if path.exists()]


def private() -> list[Path]:
    """Returns the paths to hide among the system configuration, mainly those that are not world-readable.

    A host that runs as root owns them, so its programs would need no capability to read them.
    """
    return [path for path in _private() if path.exists()]


@cache
def _settings() -> list[Path]:
    etc = Path("/etc")
    found = (path for name in _ETC.split() for path in (sorted(etc.glob(name)) if "*" in name else [etc / name]))
    return [*found, _CERTIFICATES]


@cache
def _private() -> list[Path]:
    return [found for path in settings() for found in _unreadable(path.resolve())] + [_LOCAL_SETTINGS]


def _unreadable(path: Path) -> Iterator[Path]:
    try:
        mode = path.lstat().st_mode
        if not mode & stat.S_IROTH:
            yield path
        elif stat.S_ISDIR(mode):
            with os.scandir(path) as entries:
                below = [Path(entry) for entry in entries if not entry.is_symlink()]
            for entry in below:
                yield from _unreadable(entry)
    except OSError:
        return
