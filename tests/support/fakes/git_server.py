"""Repositories for tests, and a git server on loopback that demands a credential."""

import base64
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePath
from urllib.parse import urlsplit

import pytest

TOKEN = "a-token-only-for-git"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"
_ENV = {"PATH": os.defpath, "HOME": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=Ada", "-c", "user.email=ada@example.invalid", *arguments]
    done = subprocess.run(command, env=_ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def require_lfs():
    if not shutil.which("git-lfs", path=os.defpath):
        pytest.skip("git-lfs is not installed")


class Origin:
    """A bare repository, and a person's clone from which to change it."""

    def __init__(self, root, files=None, *options):
        self.path, self._clone = root / "acme" / "app.git", root / "adas-clone"
        root.mkdir(parents=True, exist_ok=True)
        git(root, "init", "--bare", "-b", "main", *options, self.path)
        git(root, "init", "-b", "main", *options, self._clone)
        self.commit(files or {"answer.txt": "forty-one\n", ".gitignore": "ignored/\n"})

    def commit(self, files, branch="main"):
        """Each file is a text, or a path to link to."""
        self._start_from(branch)
        for name, text in files.items():
            (self._clone / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(text, PurePath):
                (self._clone / name).symlink_to(text)
            else:
                (self._clone / name).write_text(text)
        git(self._clone, "add", ".")
        git(self._clone, "commit", "-m", f"Change {', '.join(files)}")
        git(self._clone, "push", self.path.as_uri(), f"HEAD:refs/heads/{branch}")
        return git(self._clone, "rev-parse", "HEAD")

    def merge(self, branch, how="squash"):
        """Merges a branch into main as a forge would: by `squash`, `rebase` or `merge`."""
        main, theirs = self.tips["main"], self.tips[branch]
        git(self._clone, "fetch", self.path, main, theirs)
        git(self._clone, "checkout", "--detach", theirs if how == "rebase" else main)
        if how == "rebase":
            git(self._clone, "rebase", "--force-rebase", main)
        else:
            git(self._clone, "merge", "--no-commit", "--squash" if how == "squash" else "--no-ff", theirs)
            git(self._clone, "commit", "-m", f"Merge {branch}")
        git(self._clone, "push", self.path, "HEAD:refs/heads/main")

    def add_submodule(self, name, branch="main"):
        self._start_from(branch)
        git(self._clone, "-c", "protocol.file.allow=always", "submodule", "add", self.path, name)
        self.commit({name + ".txt": ""}, branch)

    def add_lfs_file(self, name, branch="main"):
        require_lfs()
        self._start_from(branch)
        git(self._clone, "lfs", "install", "--local")
        git(self._clone, "lfs", "track", name)
        self.commit({name: "The real content"}, branch)

    def _start_from(self, branch):
        if start := self.tips.get(branch) or self.tips.get("main"):
            git(self._clone, "fetch", self.path, start)
            git(self._clone, "checkout", "--detach", start)

    @property
    def tips(self):
        """Every ref, with branches under their short names."""
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        return dict(line.removeprefix("refs/heads/").split() for line in lines)

    def git(self, *arguments):
        return git(self.path, *arguments)

    def hook(self, name, script):
        (self.path / "hooks").mkdir(exist_ok=True)
        (self.path / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.path / "hooks" / name).chmod(0o755)


class Loopback(ThreadingHTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._thread = threading.Thread(target=self.serve_forever, args=[0.01])
        self._thread.start()

    def close(self):
        self.shutdown()
        self._thread.join()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Tests read what the server has recorded instead."""


class GitServer(Loopback):
    def __init__(self, root):
        super().__init__(_GitHandler)
        self.root, self.source = root, f"{self.url}/acme/app.git"
        # The `user:token` of each request, or None.
        self.logins = []
        # A test's function, which may return a status, headers and a body to answer with.
        self.intercept = lambda path, login: None


class _GitHandler(Handler):
    def do_GET(self):
        given = self.headers["Authorization"]
        self.server.logins.append(login := given and base64.b64decode(given.split()[1]).decode())
        body, address = self.body(), urlsplit(self.path)
        if answer := self.server.intercept(self.path, login):
            return self.answer(*answer)
        if not login or login.partition(":")[2] != TOKEN:
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        env = _ENV | {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        output = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.answer(int(headers.pop("Status", "200")[:3]), headers, content)

    do_POST = do_GET
