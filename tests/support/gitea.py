"""Runs a real Gitea on loopback, and does there what people and CI services do."""

import asyncio
import base64
import getpass
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from orchestra.protocol.remotes import Remote
from support.fakes.balancer import Balancer

# What the docs tell users to give a token.
SCOPES = ("write:repository", "write:issue", "read:organization")
GITEA = shutil.which("gitea", path=Path(sys.prefix, "gitea", "bin")) or shutil.which("gitea")
# Skips even under `--no-skips`, because Debian has no Gitea to install.
needs_gitea = pytest.mark.may_skip(not GITEA, reason="needs Gitea: run scripts/prepare-gitea")

# Where Gitea finds git.
_PATH = os.pathsep.join([str(Path(shutil.which("git") or "/usr/bin/git").parent), os.defpath])
_PASSWORD = "made-up-password"
_SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
PROTOCOL = http+unix
HTTP_ADDR = {folder}/socket
UNIX_SOCKET_PERMISSION = 600
ALLOW_GRACEFUL_RESTARTS = false
ROOT_URL = {url}/
USE_SUB_URL_PATH = {has_prefix}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$32
[oauth2]
ENABLED = false
[api]
MAX_RESPONSE_ITEMS = {page_size}
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Warn
"""


@contextmanager
def running_gitea(folder, *, prefix="", page_size=50, settings=""):
    """Yields a Gitea that keeps everything in `folder`. It starts in a few seconds, so share it between tests.

    `prefix` is a sub-path to serve it under, and `settings` are further sections of its `app.ini`.

    Gitea opens a Unix socket of its own, behind a relay that holds the port from the start. Never hand it a socket, and
    never send it SIGHUP: it takes those for a graceful restart, in which it ends its parent process.
    """
    with closing(_Relay(folder / "socket")) as relay:
        url = relay.url + prefix
        values = {"user": getpass.getuser(), "folder": folder, "url": url, "page_size": page_size}
        (folder / "app.ini").write_text(_SETTINGS.format(**values, has_prefix=bool(prefix)) + settings)
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [GITEA, "web", "--work-path", folder, "--config", folder / "app.ini"],
                env={"HOME": str(folder), "USER": values["user"], "PATH": _PATH, "TZ": "Asia/Tokyo"},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            with httpx2.Client(base_url=f"{url}/api/v1", timeout=60, trust_env=False) as http:
                deadline = time.monotonic() + 120
                while not _answers(http):
                    if process.poll() is not None or time.monotonic() > deadline:
                        pytest.fail(f"Gitea did not start:\n{(folder / 'log').read_text()}")
                    time.sleep(0.1)
                gitea = Gitea(url, http)
                # The first account becomes the admin of the site, who may do anything.
                gitea.admin = gitea.user("admin")
                yield gitea
        finally:
            process.kill()
            process.wait()


def eventually(read):
    """Returns what `read` gives once it is true. Gitea acts on a push in the background."""
    deadline = time.monotonic() + 60
    while not (value := read()):
        assert time.monotonic() < deadline, "Gitea never got there"
        time.sleep(0.1)
    return value


def _answers(http):
    with suppress(httpx2.TransportError):
        # A site that shows nothing to visitors answers 403.
        return http.get("/version").status_code in (200, 403)
    return False


class _Relay(Balancer):
    async def _dial(self):
        with suppress(OSError):
            return await asyncio.open_unix_connection(self.backends[0])
        return None


class Gitea:
    def __init__(self, url, http):
        self.url, self.api_url, self.http = url, f"{url}/api/v1", http

    def user(self, role):
        """Signs up an account that has access to nothing, named `role` and a suffix."""
        login = f"{role}-{secrets.token_hex(3)}"
        form = {"user_name": login, "email": f"{login}@example.com", "password": _PASSWORD, "retype": _PASSWORD}
        assert self.http.post(f"{self.url}/user/sign_up", data=form).status_code == 303
        self.http.cookies.clear()
        return User(self, login)

    def repository(self, files=None, *, private=False, in_organisation=False):
        """Makes a repository with a commit on `main`, under a new account or organisation."""
        owner = self.user("owner")
        fields = {"name": "app", "private": private, "auto_init": not files, "default_branch": "main"}
        if in_organisation:
            name = owner.call("POST", "/orgs", username=f"org-{secrets.token_hex(3)}")["username"]
            made = owner.call("POST", f"/orgs/{name}/repos", **fields)
        else:
            made = owner.call("POST", "/user/repos", **fields)
        repository = Repository(self, owner, made["full_name"])
        if files:
            repository.commit(files)
        return repository


class User:
    def __init__(self, gitea, login):
        self.gitea, self.login = gitea, login

    def call(self, method, path, /, **body):
        response = self.gitea.http.request(method, path, json=body or None, auth=(self.login, _PASSWORD))
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def token(self, scopes=SCOPES):
        return self.call("POST", f"/users/{self.login}/tokens", name=secrets.token_hex(4), scopes=list(scopes))["sha1"]


class Repository:
    """Its owner does everything, unless a method is told `by` whom. Methods return what Gitea's API answered."""

    def __init__(self, gitea, owner, name):
        self.gitea, self.owner, self.name = gitea, owner, name
        self.source = f"{gitea.url}/{name}.git"

    def call(self, method, path, /, by=None, **body):
        return (by or self.owner).call(method, f"/repos/{self.name}{path}", **body)

    def remote(self, token):
        return Remote(source=self.source, base="main", credential=token, forge="gitea", forge_api=self.gitea.api_url)

    def collaborator(self, role="writer", permission="write"):
        user = self.gitea.user(role)
        self.call("PUT", f"/collaborators/{user.login}", permission=permission)
        return user

    def team_member(self, role, permission):
        """Makes an account, in a new team of the organisation that has `permission` for this repository."""
        user, organisation = self.gitea.user(role), self.name.partition("/")[0]
        units = dict.fromkeys(["repo.code", "repo.issues", "repo.pulls", "repo.actions"], permission)
        team = self.owner.call("POST", f"/orgs/{organisation}/teams", name=user.login, units_map=units)
        self.owner.call("PUT", f"/teams/{team['id']}/members/{user.login}")
        self.owner.call("PUT", f"/teams/{team['id']}/repos/{self.name}")
        return user

    def fork(self, by):
        return Repository(self.gitea, by, self.call("POST", "/forks", by, name="app")["full_name"])

    def commit(self, files, branch="main", *, start=None):
        """Writes files on a branch, which is new if it has a `start`. Returns the commit's id."""
        changes = [
            {"operation": "upload", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        made = self.call("POST", "/contents", files=changes, branch=start or branch, new_branch=branch)
        return made["commit"]["sha"]

    def label(self, name):
        return self.call("POST", "/labels", name=name, color="#00aabb")

    def issue(self, title, body="", by=None):
        return self.call("POST", "/issues", by, title=title, body=body)

    def put_label(self, number, label, by=None):
        return self.call("POST", f"/issues/{number}/labels", by, labels=[label["id"]])

    def comment(self, number, body, by=None):
        return self.call("POST", f"/issues/{number}/comments", by, body=body)

    def comments(self, number):
        return self.call("GET", f"/issues/{number}/comments")

    def pulls(self):
        return self.call("GET", "/pulls?state=all")

    def status(self, commit, state, context="ci", description=""):
        return self.call("POST", f"/statuses/{commit}", state=state, context=context, description=description)

    def review(self, number, body="", event="COMMENT", lines=(), by=None):
        """`event` may also be APPROVED, REQUEST_CHANGES or PENDING. `lines` has a path, a line and a text for each."""
        comments = [{"path": path, "new_position": line, "body": text} for path, line, text in lines]
        return self.call("POST", f"/pulls/{number}/reviews", by, body=body, event=event, comments=comments)

    def finish_job(self, log, result="FAILURE"):
        """Plays an Actions runner for the oldest waiting job that `runs-on: test`. `result` may also be CANCELLED."""
        headers = {}

        def rpc(method, **body):
            url = f"{self.gitea.url}/api/actions/runner.v1.RunnerService/{method}"
            return self.gitea.http.post(url, json=body, headers=headers).raise_for_status().json()

        token = self.call("POST", "/actions/runners/registration-token")["token"]
        runner = rpc("Register", name="runner", token=token, labels=["test"])["runner"]
        headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = eventually(lambda: rpc("FetchTask").get("task"))
        rows = [{"time": "2026-01-01T00:00:00Z", "content": line} for line in log.splitlines()]
        rpc("UpdateLog", taskId=task["id"], index=0, rows=rows, noMore=True)
        rpc("UpdateTask", state={"id": task["id"], "result": f"RESULT_{result}"})

    def merge(self, number, method="squash", *, delete_branch=False):
        """Merges a pull request, once Gitea has finished checking it for conflicts."""
        eventually(lambda: self.call("GET", f"/pulls/{number}")["mergeable"])
        self.call("POST", f"/pulls/{number}/merge", Do=method, delete_branch_after_merge=delete_branch)
