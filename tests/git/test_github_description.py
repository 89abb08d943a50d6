"""Compares the calls, the fields that are read and the stand-in's answers with GitHub's OpenAPI description."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import get_args

import pytest
from jsonschema import Draft4Validator
from pydantic import BaseModel

from orchestra.git.forges.client import ApiClient
from orchestra.git.forges.github import models
from orchestra.git.forges.github.forge import GitHub
from orchestra.git.forges.interface import Forge
from support.project_host import BRANCH

pytestmark = pytest.mark.anyio

GENERATED = Path(__file__).parents[2] / ".venv/node/node_modules/@octokit/openapi/generated"


class Description:
    def __init__(self, name):
        if not GENERATED.exists():
            pytest.skip("run scripts/prepare-node")
        self._document = json.loads((GENERATED / f"{name}.json").read_bytes())

    def resolved(self, node):
        while "$ref" in node:
            _, _, kind, name = node["$ref"].split("/")
            node = self._document["components"][kind][name]
        return node

    def operation(self, method, path):
        """A fixed word of a path goes before a parameter."""
        paths = self._document["paths"]
        fitting = [it for it in paths if it.startswith("/repos/") and re.fullmatch(re.sub("{.*?}", "[^/]+", it), path)]
        return paths[min(fitting, key=lambda it: it.count("{"))][method.lower()]

    def content(self, node):
        return self.resolved(self.resolved(node)["content"]["application/json"]["schema"])

    def object(self, schema):
        """Returns the properties of an object or of a list's objects, and the names that all alternatives require."""
        schema = self.resolved(schema)
        if "items" in schema:
            return self.object(schema["items"])
        properties, required = dict(schema.get("properties", {})), set(schema.get("required", ()))
        alternatives = [self.object(each) for each in (*schema.get("oneOf", ()), *schema.get("anyOf", ()))]
        for more, _ in alternatives:
            properties |= more
        return properties, required | (
            set.intersection(*(names for _, names in alternatives)) if alternatives else set()
        )

    def check_value(self, value, schema, where):
        """A value may leave properties out, but may not have one that is not described."""
        schema = self.resolved(schema)
        if value is None:
            assert schema.get("nullable"), where
        elif isinstance(value, list):
            for item in value:
                self.check_value(item, schema["items"], where)
        elif isinstance(value, dict):
            properties, _ = self.object(schema)
            for name, each in value.items():
                assert name in properties, f"{where}.{name}"
                self.check_value(each, properties[name], f"{where}.{name}")
        else:
            assert Draft4Validator(schema).is_valid(value), f"{where}: {value!r}"

    def check_model(self, model, schema, described):
        """A model must take whatever may be null or absent. Adds the names of its fields that exist to `described`."""
        properties, required = self.object(schema)
        for name, field in model.model_fields.items():
            where = f"{model.__name__}.{name}"
            assert name in required or not field.is_required(), f"{where} may be absent"
            if name in properties:
                described[model].add(name)
                kinds, its = set(_kinds_in(field.annotation)), self.resolved(properties[name])
                assert not its.get("nullable") or kinds & {type(None), object}, f"{where} may be null"
                kind = {"string": str, "integer": int, "boolean": bool}.get(its.get("type"))
                assert kind is None or kind in kinds, f"{where} is of the type {its['type']}"
                for inner in filter(_is_model, kinds):
                    self.check_model(inner, its, described)


def _kinds_in(annotation):
    yield annotation
    for each in get_args(annotation):
        if isinstance(each, type) or get_args(each):
            yield from _kinds_in(each)


def _is_model(kind):
    return isinstance(kind, type) and issubclass(kind, BaseModel) and kind is not BaseModel


def record_calls(monkeypatch, owner, name, calls):
    real = getattr(owner, name)

    def recording(self, *arguments, **options):
        calls.append((name, arguments, options))
        return real(self, *arguments, **options)

    monkeypatch.setattr(owner, name, recording)


async def use_everything(github, api):
    job = api.add_job("tests", "failure", "FAILED")
    api.annotations[job] = [{"path": "a.py", "start_line": 7, "annotation_level": "failure", "message": "No"}]
    api.lists["status"] = [{"context": "deploy", "state": "pending", "description": None, "target_url": None}]
    review = api.add_comment("Not yet", to="reviews", state="CHANGES_REQUESTED")
    api.add_comment("Off by one", to="pulls/comments", path="a.py", line=7, pull_request_review_id=review["id"])
    api.add_comment("Thanks", by=None)
    api.label(issue := api.add_issue("Broken"), "crew")
    api.page_size = 1
    await github.find_repository()
    await github.update_pull_request(1, "Better", "Why")
    await github.pull_request_of(BRANCH)
    await github.job_output((await github.checks(pull := await github.pull_request(1))).items[0])
    for comment in (await github.comments(1)).items:
        await github.reply(1, comment, "Done")
    await github.comments(1)
    await github.may_write("grace")
    await github.may_write("nobody")
    await github.labelled_issues("crew")
    await github.labelling(issue, "crew")
    await github.comment_on_issue(issue, "Taken up")
    await github.issue_comments(issue)
    api.lacks = {"checks"}
    await github.checks(pull)
    api.close_pull(1, merged=True)
    await github.closed_pull_requests(lambda _: False, 10)
    await github.open_pull_request(BRANCH, "main", "More", "")


@pytest.mark.parametrize("product", ["api.github.com", "ghes-3.17"])
async def test_calls_models_and_the_stand_in_agree_with_githubs_description(github, api, monkeypatch, product):
    description, methods, reads = Description(product), [], []
    for name in Forge.__abstractmethods__:
        record_calls(monkeypatch, GitHub, name, methods)
    for name in ("call", "pages"):
        record_calls(monkeypatch, ApiClient, name, reads)
    await use_everything(github, api)
    assert {name for name, *_ in methods} == Forge.__abstractmethods__

    for method, path, query, body, status, answer in api.exchanges:
        operation, where = description.operation(method, path), f"{method} {path}"
        assert not operation.get("deprecated"), where
        parameters = {
            it["name"]: it for it in map(description.resolved, operation["parameters"]) if it["in"] == "query"
        }
        for name, value in query.items():
            schema = description.resolved(parameters[name]["schema"])
            description.check_value(int(value) if schema["type"] == "integer" else value, schema, f"{where}?{name}")
        if body is not None:
            description.check_value(body, schema := description.content(operation["requestBody"]), where)
            assert set(schema.get("required", ())) <= set(body), where
        # Any call can be unchanged or refused, which the description seldom says.
        if status not in (304, 403):
            response = operation["responses"][str(status)]
            if answer is not None:
                description.check_value(answer, description.content(response), where)

    described = defaultdict(set)
    for name, arguments, options in reads:
        method, path, model = arguments[:3] if name == "call" else ("GET", *arguments[:2])
        responses = description.operation(method, path)["responses"]
        schema = description.content(responses.get("200") or responses["201"])
        under = options.get("under")
        description.check_model(model, schema["properties"][under] if under else schema, described)
    # `Comment` stands for three kinds, so each field has to exist in only one of a model's uses.
    assert described == {model: set(model.model_fields) for model in filter(_is_model, vars(models).values())}
