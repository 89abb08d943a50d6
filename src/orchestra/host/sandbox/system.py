"""The system's files that every sandbox shows."""

import os
import stat
from collections.abc import Iterator
from functools import cache
from pathlib import Path

FOLDERS = [Path(name) for name in ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")]
PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]

# A list of what to show, because services keep their passwords in /etc under any name, often readable by all.
_ETC = """
    alternatives ca-certificates crypto-policies debian_version fonts gai.conf group host.conf hosts java java-*
    ld.so.cache ld.so.conf ld.so.conf.d locale.alias localtime magic mime.types nsswitch.conf os-release passwd perl
    pki/ca-trust pki/java pki/tls/cert.pem pki/tls/certs pki/tls/openssl.cnf protocols python3 python3.* resolv.conf
    services ssl/ca-bundle.pem ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone
"""
# Some systems keep here the certificates that /etc/ssl links to.
_CERTIFICATES = Path("/var/lib/ca-certificates")
_LOCAL_SETTINGS = Path("/usr/local/etc")


def settings() -> list[Path]:
    """Looked up for each program, because a laptop's resolv.conf comes and goes."""
    return [path for path in _settings() if path.exists()]


def private() -> list[Path]:
    """What lies among the settings and is not for everyone. Root owns it, and needs no capability to read it."""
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
