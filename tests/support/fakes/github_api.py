"""A stand-in for the part of GitHub's REST API that pull requests need, for the repository acme/app."""

import hashlib
import json
import re
from collections import defaultdict, deque
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.fakes.git_server import TOKEN, Handler, Loopback

_WRAPPED = {"check-runs": "check_runs", "status": "statuses"}


class GitHubApi(Loopback):
    def __init__(self, origin):
        super().__init__(_ApiHandler)
        self.origin, self.pulls, self.page_size = origin, [], 100
        # By the last words of their paths: check-runs, status, reviews, pulls/comments and issues/comments.
        self.lists = defaultdict(list)
        # The method, path and body of each.
        self.requests = []
        # Answers to give first, as status, headers and body, to the paths that end so.
        self.upsets = defaultdict(deque)
        # How many conditional requests were answered with 304.
        self.unchanged = 0
        self._updates = 0

    def close_pull(self, number, *, merged):
        """Each call is a second after the last."""
        self._updates += 1
        at = f"2030-01-01T00:00:{self._updates:02}Z"
        self._current(self.pulls[number - 1]).update(state="closed", updated_at=at, merged_at=at if merged else None)

    def route(self, method, path, query, body):
        if path == "/repos/acme/app":
            return 200, {}, {"name": "app", "owner": {"login": "acme"}}
        if (method, path) == ("POST", "/repos/acme/app/pulls"):
            return self._open(body)
        if path == "/repos/acme/app/pulls":
            ours = [pull for pull in self.pulls if query.get("head") in (None, f"acme:{pull['head']['ref']}")]
            chosen = [pull for pull in ours if query.get("state", "open") in ("all", pull["state"])]
            if query.get("sort") == "updated":
                chosen.sort(key=lambda pull: pull["updated_at"])
            return self._page(path, query, [self._current(pull) for pull in reversed(chosen)])
        if method == "PATCH" and (found := re.fullmatch(r"/repos/acme/app/pulls/(\d+)", path)):
            self.pulls[int(found[1]) - 1] |= body
            return 200, {}, self._current(self.pulls[int(found[1]) - 1])
        if found := re.fullmatch(r"/repos/acme/app/(commits|pulls|issues)/\w+/([\w-]+)", path):
            name = f"{found[1]}/comments" if found[2] == "comments" else found[2]
            status, headers, page = self._page(path, query, items := self.lists[name])
            return status, headers, {"total_count": len(items), _WRAPPED[name]: page} if name in _WRAPPED else page
        return 404, {}, {"message": "Not Found"}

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


class _ApiHandler(Handler):
    def do_GET(self):
        address, body, api = urlsplit(self.path), json.loads(self.body() or "null"), self.server
        api.requests.append((self.command, address.path, body))
        if upsets := next((each for end, each in api.upsets.items() if each and address.path.endswith(end)), None):
            status, headers, answer = upsets.popleft()
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, headers, answer = 401, {}, {"message": "Bad credentials"}
        else:
            status, headers, answer = api.route(self.command, address.path, dict(parse_qsl(address.query)), body)
        content = json.dumps(answer).encode()
        if (self.command, status) == ("GET", 200):
            headers = {"ETag": f'W/"{hashlib.sha256(content).hexdigest()}"', **headers}
            if self.headers["If-None-Match"] == headers["ETag"]:
                status, content, api.unchanged = 304, b"", api.unchanged + 1
        self.answer(status, {"Content-Type": "application/json", **headers}, content)

    do_POST = do_PATCH = do_GET
