"""A stand-in for the part of GitLab's REST API that merge requests need, for one project.

Its routes and their parameters are from GitLab's OpenAPI description and API documentation. It refuses any other.
"""

import hashlib
import itertools
import json
import re
from collections import defaultdict, deque
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from support.fakes.git_server import TOKEN, Handler, Loopback

PROJECT_ID = 7
_MISSING = 404, {"message": "404 Not found"}
_PAGED = "page per_page"
# The method, the path below the project, the handler, and the parameters that it may be given.
_ROUTES = [
    ("GET", r"", "_project", ""),
    ("GET", r"/merge_requests", "_merge_requests", f"source_branch state order_by sort {_PAGED}"),
    ("POST", r"/merge_requests", "_open", "title description source_branch target_branch"),
    ("GET", r"/merge_requests/(\d+)", "_merge_request", ""),
    ("PUT", r"/merge_requests/(\d+)", "_update", "title description"),
    ("GET", r"/merge_requests/(\d+)/discussions", "_discussions", _PAGED),
    ("POST", r"/merge_requests/\d+(?:/discussions/(\w+))?/notes", "_add_note", "body"),
    ("GET", r"/pipelines", "_pipelines", f"sha {_PAGED}"),
    ("GET", r"/pipelines/(\d+)/(jobs|bridges)", "_jobs", _PAGED),
    ("GET", r"/jobs/(\d+)/trace", "_trace", ""),
    ("GET", r"/repository/commits/(\w+)", "_commit", ""),
    ("GET", r"/repository/commits/(\w+)/statuses", "_statuses", _PAGED),
    ("GET", r"/members/all/(\d+)", "_member", ""),
    ("GET", r"/labels", "_labels", f"search {_PAGED}"),
    ("GET", r"/issues", "_issues", f"labels state order_by sort {_PAGED}"),
    ("GET", r"/issues/(\d+)/resource_label_events", "_label_events", _PAGED),
    ("GET", r"/issues/(\d+)/notes", "_issue_notes", _PAGED),
    ("POST", r"/issues/(\d+)/notes", "_add_issue_note", "body"),
]


def quick_actions(text):
    """Returns the commands that GitLab could run for a text, as if none of it were code."""
    return re.findall(r"^/(merge|approve|close|label)(?: [^\n]*)?[ \t\f\v]*$", text.replace("\r", ""), re.I | re.M)


class GitLabApi(Loopback):
    def __init__(self, origin, project="acme/app"):
        super().__init__(_ApiHandler)
        self.origin, self.project, self.api, self.page_size = origin, project, f"{self.url}/api/v4", 100
        self.former_paths = set()
        self.merge_requests, self.discussions, self.pipelines, self.jobs, self.issues = [], [], [], [], []
        self.users, self.roles, self.traces, self.parents = {}, {}, {}, {}
        self.label_events, self.issue_notes = defaultdict(list), defaultdict(list)
        # The quick actions that were run, and the method and path of each request.
        self.commands, self.requests = [], []
        # Answers to give first, as status, headers and body, to the paths that end so.
        self.upsets = defaultdict(deque)
        # How many conditional requests were answered with 304.
        self.unchanged = 0
        self._ids = itertools.count(100)

    def user(self, name, role=None, state="active"):
        """`role` is the highest access level, from the project or any group."""
        user = self.users.setdefault(name, {"id": next(self._ids), "username": name, "state": state})
        if role:
            self.roles[user["id"]] = user | {"access_level": role}
        return user

    def end(self, number, state="merged", **more):
        self._current(self.merge_requests[number - 1]).update({"state": state, "updated_at": self._now()} | more)

    def note(self, author, body, discussion=None, **more):
        """Returns the note's discussion."""
        if discussion is None:
            self.discussions.append(discussion := {"id": f"{next(self._ids):040x}", "notes": []})
        discussion["notes"].append(self._note(author, body) | more)
        return discussion

    def pipeline(self, sha, ref, *, is_head=True, **more):
        number = next(self._ids)
        pipeline = {"id": number, "project_id": PROJECT_ID, "sha": sha, "ref": ref, "status": "running"}
        pipeline |= {"source": "push", "web_url": self._link(f"pipelines/{number}"), "yaml_errors": None} | more
        self.pipelines.append(pipeline)
        if is_head:
            self.merge_requests[-1]["head_pipeline"] = pipeline
        return pipeline

    def job(self, pipeline, name, status, kind="jobs", **more):
        """`kind` is jobs, bridges or, for another service's status, external. A second of one name is a retry."""
        self.jobs = [each for each in self.jobs if each[0] is not pipeline or each[2]["name"] != name]
        job = {"id": (number := next(self._ids)), "name": name, "status": status, "allow_failure": False}
        self.jobs.append((pipeline, kind, job := job | {"web_url": self._link(f"jobs/{number}")} | more))
        return job

    def issue(self, title, **more):
        number = len(self.issues) + 1
        issue = {"iid": number, "web_url": self._link(f"issues/{number}"), "title": title, "description": None}
        issue |= {"author": self.user("visitor"), "labels": [], "state": "opened", "updated_at": self._now()}
        self.issues.append(issue | more)
        return number

    def label(self, number, name, by, action="add"):
        issue = self.issues[number - 1]
        issue["labels"] = [each for each in issue["labels"] if each != name] + [name] * (action == "add")
        issue["updated_at"] = self._now()
        event = {"id": next(self._ids), "action": action, "user": self.user(by), "label": {"name": name}}
        self.label_events[number].append(event)

    def route(self, method, path, given):
        """Returns a status and a body. `path` is as it was sent, so a project's slashes must be escaped."""
        if (method, path, set(given)) == ("GET", "/api/v4/users", {"username"}):
            return 200, [user for name, user in self.users.items() if name.lower() == given["username"].lower()]
        found = re.fullmatch(r"/api/v4/projects/([^/]+)(.*)", path)
        if not found or unquote(found[1]) not in {self.project, *self.former_paths}:
            return 404, {"message": "404 Project Not Found"}
        if method != "GET" and unquote(found[1]) != self.project:
            return 405, {"message": "Non GET methods are not allowed for moved projects"}
        for verb, pattern, handler, parameters in _ROUTES:
            if verb == method and (parts := re.fullmatch(pattern, found[2])):
                if unknown := set(given) - set(parameters.split()):
                    return 400, {"error": f"{unknown} is invalid"}
                return getattr(self, handler)(*parts.groups(), **given)
        return 404, {"error": "404 Not Found"}

    def _now(self):
        """Each call is a millisecond after the last."""
        return f"2030-01-01T02:00:00.{next(self._ids):03}+02:00"

    def _link(self, path):
        return f"{self.url}/{self.project}/-/{path}"

    def _note(self, author, body):
        note = {"id": next(self._ids), "author": self.user(author), "body": body, "created_at": self._now()}
        return note | {"system": False, "internal": False}

    def _current(self, request):
        if request["state"] == "opened" and request["source_project_id"] == PROJECT_ID:
            request["sha"] = self.origin.tips.get(request["source_branch"])
        request["draft"] = bool(re.match(r"draft:|\[draft\]|\(draft\)", request["title"], re.I))
        return request

    def _project(self):
        return 200, {"id": PROJECT_ID, "path_with_namespace": self.project}

    def _merge_requests(self, state, order_by, sort, source_branch=None, **_):
        assert state in ("opened", "closed", "locked", "merged", "all")
        chosen = [self._current(each) for each in self.merge_requests if state in ("all", each["state"])]
        chosen.sort(key=lambda each: each[order_by], reverse=sort == "desc")
        chosen = [each for each in chosen if source_branch in (None, each["source_branch"])]
        return 200, [_without(each, "head_pipeline") for each in chosen]

    def _open(self, source_branch, target_branch, **words):
        if source_branch not in self.origin.tips:
            return 400, {"message": {"source_branch": ["does not exist"]}}
        number, now = len(self.merge_requests) + 1, self._now()
        request = {"iid": number, "web_url": self._link(f"merge_requests/{number}"), "state": "opened"}
        request |= {"source_branch": source_branch, "target_branch": target_branch, "head_pipeline": None}
        request |= {"source_project_id": PROJECT_ID, "target_project_id": PROJECT_ID}
        request |= {"created_at": now, "updated_at": now, "has_conflicts": False, "detailed_merge_status": "checking"}
        self.merge_requests.append(request)
        status, answer = self._update(number, **words)
        return 201 if status == 200 else status, answer

    def _merge_request(self, number):
        found = self.merge_requests[int(number) - 1 : int(number)]
        return (200, self._current(found[0])) if found else _MISSING

    def _update(self, number, title, description):
        if len(title) > 255:
            return 400, {"message": {"title": ["is too long (maximum is 255 characters)"]}}
        self.commands += quick_actions(description)
        self.merge_requests[int(number) - 1] |= {"title": title, "description": description or None}
        return self._merge_request(number)

    def _discussions(self, _number, **_):
        return 200, self.discussions

    def _add_note(self, discussion_id, body):
        discussion = next((each for each in self.discussions if each["id"] == discussion_id), None)
        if discussion_id and (discussion is None or discussion["notes"][0]["system"]):
            return 400, {"message": "400 Bad request - Discussion can not be replied to."}
        self.commands += quick_actions(body)
        return 201, self.note("bot", body, discussion)["notes"][-1]

    def _pipelines(self, sha, **_):
        chosen = [each for each in self.pipelines if each["sha"] == sha and each["source"] != "parent_pipeline"]
        return 200, [_without(each, "yaml_errors") for each in chosen[::-1] if each["project_id"] == PROJECT_ID]

    def _jobs(self, number, wanted, **_):
        return 200, [job for pipeline, kind, job in self.jobs if (pipeline["id"], kind) == (int(number), wanted)]

    def _trace(self, number):
        return 200, self.traces.get(int(number), "").encode()

    def _commit(self, sha):
        return 200, {"id": sha, "parent_ids": self.parents.get(sha) or self.origin.git("rev-parse", f"{sha}^@").split()}

    def _statuses(self, sha, **_):
        """Jobs are among them, but not those of child pipelines."""
        ours = {each["id"] for each in self._pipelines(sha)[1]}
        return 200, [_without(job, "web_url", "failure_reason") for each, _, job in self.jobs if each["id"] in ours]

    def _member(self, number):
        return (200, self.roles[int(number)]) if int(number) in self.roles else _MISSING

    def _labels(self, search, **_):
        names = sorted({name for issue in self.issues for name in issue["labels"]})
        return 200, [{"name": name} for name in names if search.lower() in name.lower()]

    def _issues(self, labels, state, **_):
        assert state in ("opened", "closed", "all")
        chosen = [each for each in reversed(self.issues) if state in ("all", each["state"])]
        return 200, [
            each for each in chosen if labels in each["labels"] or (labels.lower() == "any" and each["labels"])
        ]

    def _label_events(self, number, **_):
        return 200, self.label_events[int(number)]

    def _issue_notes(self, number, **_):
        return 200, [self._note("bot", body) for body in self.issue_notes[int(number)]]

    def _add_issue_note(self, number, body):
        self.commands += quick_actions(body)
        self.issue_notes[int(number)].append(body)
        return 201, self._note("bot", body)


def _without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


class _ApiHandler(Handler):
    def do_GET(self):
        address, api, headers = urlsplit(self.path), self.server, {}
        given = dict(parse_qsl(address.query)) | json.loads(self.body() or "{}")
        api.requests.append((self.command, address.path))
        if upsets := next((each for end, each in api.upsets.items() if each and address.path.endswith(end)), None):
            status, headers, answer = upsets.popleft()
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, answer = 401, {"message": "401 Unauthorized"}
        else:
            status, answer = api.route(self.command, address.path, given)
        if isinstance(answer, list):
            headers, answer = self._page(address.path, given, answer)
        kind, content = (
            ("text/plain", answer) if isinstance(answer, bytes) else ("application/json", json.dumps(answer).encode())
        )
        if (self.command, status) == ("GET", 200):
            # It is a digest of the body alone.
            headers["ETag"] = f'W/"{hashlib.sha256(content).hexdigest()}"'
            if self.headers["If-None-Match"] == headers["ETag"]:
                status, content, api.unchanged = 304, b"", api.unchanged + 1
        self.answer(status, {"Content-Type": kind, **headers}, content)

    do_POST = do_PUT = do_GET

    def _page(self, path, query, items):
        size, page = min(self.server.page_size, int(query.get("per_page", 20))), int(query.get("page", 1))
        pages = {"first": 1} | ({"next": page + 1} if len(items) > page * size else {})
        links = (f'<{self.server.url}{path}?{urlencode(query | {"page": n})}>; rel="{rel}"' for rel, n in pages.items())
        return {"Link": ", ".join(links)}, items[(page - 1) * size : page * size]
