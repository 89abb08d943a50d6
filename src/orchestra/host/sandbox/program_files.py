"""Finds the files that a sandbox must mount for a program that is installed outside the system's folders."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orchestra.host.sandbox import bubblewrap

_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".sh", ".jar"}
# The parts of an installation prefix to mount. Not all of it: ~/.cargo, for one, keeps credentials beside its bin.
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "ssl/cacert.pem", "ssl/cert.pem", "pyvenv.cfg")
_SHARED_IN_A_HOME = (".local", ".local/share", ".config", ".cache", "Desktop", "Documents", "Downloads")
_NOT_FROM_THE_HOST = [Path(name) for name in ("/proc", "/dev", "/sys", "/workspace")]

# The Python that runs Orchestra's helper scripts in a sandbox. `sys.executable` is only the fallback: in a virtual
# environment made with `--copies` it would get that whole environment mounted.
PYTHON = Path(getattr(sys, "_base_executable", None) or sys.executable).resolve()


def find_program(name: str, path: str | None = None) -> Path | None:
    """Finds a program on the host. It searches `path`, then the host's PATH, then the system's folders."""
    folders = [*(path or "").split(os.pathsep), *os.environ.get("PATH", "").split(os.pathsep), *bubblewrap.PATH]
    found = shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, folders)))
    return Path(os.path.normpath(found)) if found and Path(found).is_absolute() else None


class ProgramFiles:
    """Collects the paths to mount read-only for a program. None is in the data folder, or as broad as a home folder."""

    def __init__(self, data: Path, home: Path | None, path: str | None = None) -> None:
        self.paths: list[Path] = []
        # The folders to add to PATH, so that programs find their interpreters and helpers.
        self.search: list[str] = []
        self._data = data
        self._home = home
        self._path = path
        self._broad = [data, Path(tempfile.gettempdir()).resolve(), Path("/var/tmp")]
        self._broad += [home / name for name in _SHARED_IN_A_HOME] if home else []
        self._seen: set[Path] = set()

    def add_command(self, program: Path, arguments: Sequence[str]) -> None:
        self._search_beside(program)
        self.add_program(program)
        for argument in arguments:
            with suppress(OSError):
                if (file := Path(os.path.normpath(argument))).is_absolute() and file.is_file():
                    if file.suffix in _SCRIPTS or os.access(file, os.X_OK):
                        self.add_program(file)
                    else:
                        self._show(file)

    def add_files(self, paths: Sequence[Path]) -> None:
        for path in filter(Path.is_absolute, paths):
            with suppress(OSError):
                self._show(path)

    def add_program(self, file: Path) -> None:
        if file in self._seen:
            return
        self._seen.add(file)
        with suppress(OSError):
            for part in self._installation(file):
                self._show(part)
            self._show(file)
            if file.is_symlink():
                self.add_program(Path(os.path.normpath(file.parent.resolve() / file.readlink())))
                self.add_program(file.resolve())
            elif interpreter := self._interpreter(file):
                self.add_program(interpreter)

    def _installation(self, file: Path) -> Iterator[Path]:
        if self._is_system(file):
            return
        folder, prefix = file.parent, file.parent.parent
        if modules := [parent for parent in file.parents if parent.name == "node_modules"]:
            yield modules[-1]
        elif folder.name == "shims":
            yield prefix
        elif package := next((parent for parent in (folder, prefix) if _is_package(parent, file)), None):
            yield package
        elif folder.name in ("bin", "sbin"):
            yield folder
            if prefix.resolve() != self._home:
                yield from (prefix / part for part in _PREFIX_PARTS)
            if (prefix / "pyvenv.cfg").exists():
                yield from _beyond_a_venv(prefix)
        elif not file.is_symlink():
            yield folder

    def _interpreter(self, file: Path) -> Path | None:
        with file.open("rb") as script:
            line = script.readline(512)
        words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") and b"\0" not in line else []
        if words and Path(words[0]).name == "env":
            name = next((word for word in words[1:] if not word.startswith("-") and "=" not in word), "")
            if found := find_program(name, self._path):
                self._search_beside(found)
            return found
        return Path(words[0]) if words and words[0].startswith("/") else None

    def _search_beside(self, program: Path) -> None:
        if str(program.parent) not in (*self.search, *bubblewrap.PATH):
            self.search.append(str(program.parent))

    def _is_system(self, path: Path) -> bool:
        """Returns whether every sandbox already shows a path. The host's home is hidden even if it is under /usr."""
        in_home = self._home is not None and path.is_relative_to(self._home)
        return not in_home and any(path.is_relative_to(folder) for folder in bubblewrap.FOLDERS)

    def _show(self, path: Path) -> None:
        real = path.resolve()
        forbidden = any(real.is_relative_to(folder) for folder in (self._data, *_NOT_FROM_THE_HOST))
        too_broad = real.is_dir() and (len(real.parts) < 3 or any(wide.is_relative_to(real) for wide in self._broad))
        if path.exists() and not (forbidden or too_broad or self._is_system(path)):
            self.paths.append(path)


def _is_package(folder: Path, file: Path) -> bool:
    return file.suffix in (".js", ".mjs", ".cjs", ".ts") and (folder / "package.json").exists()


def _beyond_a_venv(environment: Path) -> Iterator[Path]:
    """Yields what a virtual environment needs outside itself: its base Python, and its editable packages' sources."""
    settings = (environment / "pyvenv.cfg").read_text(encoding="utf-8", errors="replace")
    if base := re.search(r"^home *= *(/.*)/bin$", settings, re.MULTILINE):
        yield from (Path(base[1], part) for part in _PREFIX_PARTS)
    for listing in environment.glob("lib/python*/site-packages/*.pth"):
        lines = listing.read_text(encoding="utf-8", errors="replace").splitlines()
        yield from (Path(line) for line in lines if line.startswith("/"))
