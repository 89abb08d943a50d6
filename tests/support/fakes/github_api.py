"""A stand-in for the part of GitHub's REST API that Orchestra calls, for the repository acme/app.

tests/git/test_github_description.py compares it with GitHub's published description.
"""

import hashlib
import itertools
import json
import re
from collections import defaultdict, deque, namedtuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from support.fakes.git_server import TOKEN, Handler, Loopback

Exchange = namedtuple("Exchange", "method path query body status answer")

_WRAPPED = {"check-runs": "check_runs", "status": "statuses", "runs": "workflow_runs", "jobs": "jobs"}
_NOT_FOUND = 404, {}, {"message": "Not Found"}
# The permission that a fine-grained token needs for the paths that match.
_NEEDS = {"/check-runs": "checks", "/actions/": "actions", "/status$": "statuses", "/issues$|/events$": "issues"}


class GitHubApi(Loopback):
    def __init__(self, origin):
        super().__init__(_ApiHandler)
        self.origin, self.pulls, self.page_size = origin, [], 100
        # By the last words of their paths: check-runs, status, runs, reviews, pulls/comments and issues/comments.
        # All pull requests and commits share them.
        self.lists = defaultdict(list)
        # By the id of a workflow run, and by that of a check run.
        self.jobs, self.annotations = defaultdict(list), defaultdict(list)
        # By number. They count from 1001, to stay clear of the pull requests.
        self.issues, self.issue_events, self.issue_comments = {}, defaultdict(list), defaultdict(list)
        # By login: admin, write, read or none. Any other login is no user.
        self.permissions = {"ada": "admin", "grace": "write", "eve": "read"}
        # The permissions that the token lacks, from `_NEEDS`.
        self.lacks = set()
        # Another origin, which `add_job` starts.
        self.storage = None
        self.exchanges = []
        self._ids = itertools.count(5001)
        # The method, path and body of each.
        self.requests = []
        # Answers to give first, as status, headers and body, to the paths that end so.
        self.upsets = defaultdict(deque)
        # How many conditional requests were answered with 304.
        self.unchanged = 0
        self._updates = 0

    def close(self):
        super().close()
        if self.storage:
            self.storage.close()

    def close_pull(self, number, *, merged):
        at = self._now()
        self._current(self.pulls[number - 1]).update(state="closed", updated_at=at, merged_at=at if merged else None)

    def add_workflow_run(self, conclusion, workflow=1):
        number = next(self._ids)
        run = {"id": number, "name": f"Workflow {workflow}", "workflow_id": workflow, "event": "pull_request"}
        run |= {"check_suite_id": next(self._ids), "conclusion": conclusion}
        self.lists["runs"].insert(0, run | {"html_url": f"{self.url}/acme/app/actions/runs/{number}"})
        return self.lists["runs"][0]

    def add_job(self, name, conclusion, log="", workflow=1):
        """Adds a run of a workflow with one job, which is also a check run with no output. Returns the job's id."""
        run, number = self.add_workflow_run(conclusion, workflow), next(self._ids)
        job = {"id": number, "name": name, "status": "completed", "conclusion": conclusion}
        self.jobs[run["id"]].append(job := job | {"html_url": f"{run['html_url']}/job/{number}"})
        more = {"app": {"slug": "github-actions"}, "check_suite": {"id": run["check_suite_id"]}}
        self.lists["check-runs"].insert(0, job | more | {"output": dict.fromkeys(["title", "summary", "text"])})
        self.storage = self.storage or _Storage()
        lines = (f"2030-01-01T00:00:00.1234567Z {line}\n" for line in log.split("\n"))
        self.storage.files[f"/{number}"] = "".join(lines).encode("utf-8-sig")
        return number

    def add_comment(self, body, by="grace", to="issues/comments", **more):
        """Adds to the list of that name, or to the issue of that number."""
        comment = {"id": next(self._ids), "user": by and {"login": by}, "body": body}
        comment |= {"submitted_at" if to == "reviews" else "created_at": self._now()} | more
        (self.lists[to] if isinstance(to, str) else self.issue_comments[to]).append(comment)
        return comment

    def add_issue(self, title, body=None, by="eve", **more):
        number = 1001 + len(self.issues)
        issue = {"number": number, "html_url": f"{self.url}/acme/app/issues/{number}", "title": title, "body": body}
        issue |= {"state": "open", "user": {"login": by}, "labels": [], "updated_at": self._now()}
        self.issues[number] = issue | more
        return number

    def label(self, number, name, by="grace", event="labeled"):
        issue, label = self.issues[number], {"name": name}
        others = [each for each in issue["labels"] if each != label]
        issue.update(labels=[*others, label] if event == "labeled" else others, updated_at=self._now())
        self.issue_events[number].append(
            {"id": next(self._ids), "event": event, "actor": {"login": by}, "label": label}
        )

    def route(self, method, path, query, body):
        if not (found := re.fullmatch("/repos/acme/app(/.*)?", path)):
            return _NOT_FOUND
        if any(re.search(pattern, path) for pattern, needed in _NEEDS.items() if needed in self.lacks):
            return 403, {}, {"message": "Resource not accessible by personal access token"}
        words = [int(word) if re.fullmatch(r"\d{1,9}", word) else unquote(word) for word in (found[1] or "").split("/")]
        if method != "GET":
            return self._write(method, words[1:], body)
        if (items := self._list(words[1:], query)) is None:
            return self._read(words[1:])
        status, headers, page = self._page(path, query, items)
        under = _WRAPPED.get(words[-1])
        return status, headers, {"total_count": len(items), under: page} if under else page

    def _read(self, words):
        match words:
            case []:
                return 200, {}, {"name": "app", "owner": {"login": "acme"}}
            case ["pulls", int(number)] if number <= len(self.pulls):
                return 200, {}, {"mergeable": True} | self._current(self.pulls[number - 1])
            case ["collaborators", login, "permission"] if login in self.permissions:
                return 200, {}, {"permission": self.permissions[login]}
            case ["actions", "jobs", job, "logs"] if self.storage:
                return 302, {"Location": f"{self.storage.url}/{job}?sig=a-signature"}, None
        return _NOT_FOUND

    def _list(self, words, query):
        match words:
            case ["pulls"]:
                ours = [pull for pull in self.pulls if query.get("head") in (None, f"acme:{pull['head']['ref']}")]
                chosen = [pull for pull in ours if query.get("state", "open") in ("all", pull["state"])]
                if query.get("sort") == "updated":
                    chosen.sort(key=lambda pull: pull["updated_at"])
                return [self._current(pull) for pull in reversed(chosen)]
            case ["issues"]:
                wanted = set(filter(None, query.get("labels", "").lower().split(",")))
                chosen = [it for it in reversed(self.issues.values()) if it["state"] == query.get("state", "open")]
                return [it for it in chosen if wanted <= {label["name"].lower() for label in it["labels"]}]
            case ["issues", number, "events" | "comments" as name] if number in self.issues:
                return (self.issue_events if name == "events" else self.issue_comments)[number]
            case ["pulls" | "issues" as kind, _, "comments"]:
                return self.lists[f"{kind}/comments"]
            case ["commits", _, "check-runs" | "status"] | ["pulls", _, "reviews"] | ["actions", "runs"]:
                return self.lists[words[-1]]
            case ["actions", "runs", run, "jobs"]:
                return self.jobs[run]
            case ["check-runs", run, "annotations"]:
                return self.annotations[run]
        return None

    def _write(self, method, words, body):
        """The token is ada's."""
        match method, words:
            case "POST", ["pulls"]:
                return self._open(body)
            case "PATCH", ["pulls", int(number)]:
                self.pulls[number - 1] |= body
                return 200, {}, self._current(self.pulls[number - 1])
            case "POST", ["issues", number, "comments"]:
                to = number if number in self.issues else "issues/comments"
                return 201, {}, self.add_comment(body["body"], "ada", to)
            case "POST", ["pulls", _, "comments", first, "replies"]:
                for it in self.lists["pulls/comments"]:
                    if it["id"] == first and "in_reply_to_id" not in it:
                        place = {name: it[name] for name in ("path", "line") if name in it}
                        return (
                            201,
                            {},
                            self.add_comment(body["body"], "ada", "pulls/comments", in_reply_to_id=first, **place),
                        )
        return _NOT_FOUND

    def _now(self):
        """Each call is a second after the last."""
        self._updates += 1
        return f"2030-01-01T00:{self._updates // 60:02}:{self._updates % 60:02}Z"

    def _open(self, body):
        if not {body["head"], body["base"]} <= set(self.origin.tips):
            return 422, {}, {"message": "Validation Failed", "errors": [{"field": "head", "code": "invalid"}]}
        number = len(self.pulls) + 1
        pull = body | {"number": number, "html_url": f"{self.url}/acme/app/pull/{number}", "state": "open"}
        pull["updated_at"] = "2030-01-01T00:00:00Z"
        self.pulls.append(pull | {"merged_at": None, "head": {"ref": body["head"]}, "base": {"ref": body["base"]}})
        return 201, {}, self._current(self.pulls[-1])

    def _current(self, pull):
        if pull["state"] == "open":
            pull["head"]["sha"] = self.origin.tips[pull["head"]["ref"]]
        return pull

    def _page(self, path, query, items):
        size, page = min(self.page_size, int(query.get("per_page", 30))), int(query.get("page", 1))
        link = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return 200, {"Link": link} if len(items) > page * size else {}, items[(page - 1) * size : page * size]


class _Storage(Loopback):
    """Serves jobs' logs at signed addresses."""

    def __init__(self):
        super().__init__(_StorageHandler)
        self.files, self.headers = {}, []


class _StorageHandler(Handler):
    def do_GET(self):
        self.server.headers.append(dict(self.headers))
        content = self.server.files.get(urlsplit(self.path).path)
        self.answer(404 if content is None else 200, {"Content-Type": "text/plain"}, content or b"")


class _ApiHandler(Handler):
    def do_GET(self):
        address, body, api = urlsplit(self.path), json.loads(self.body() or "null"), self.server
        query = dict(parse_qsl(address.query))
        api.requests.append((self.command, address.path, body))
        if upsets := next((each for end, each in api.upsets.items() if each and address.path.endswith(end)), None):
            status, headers, answer = upsets.popleft()
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, headers, answer = 401, {}, {"message": "Bad credentials"}
        else:
            status, headers, answer = api.route(self.command, address.path, query, body)
        content = json.dumps(answer).encode()
        if (self.command, status) == ("GET", 200):
            headers = {"ETag": f'W/"{hashlib.sha256(content).hexdigest()}"', **headers}
            if self.headers["If-None-Match"] == headers["ETag"]:
                status, content, api.unchanged = 304, b"", api.unchanged + 1
        api.exchanges.append(Exchange(self.command, address.path, query, body, status, json.loads(content or "null")))
        self.answer(status, {"Content-Type": "application/json", **headers}, content)

    do_POST = do_PATCH = do_GET
