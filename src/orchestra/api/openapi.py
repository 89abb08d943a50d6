"""Describes the operations as OpenAPI 3.1."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from inspect import getdoc
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from orchestra.api.operations import Operation
from orchestra.api.problems import MEDIA_TYPE, Problem
from orchestra.api.routes import webhooks
from orchestra.core import limits
from orchestra.schemas.automation import Received
from orchestra.schemas.requests import Changes, Conditions

_SCHEMAS = "#/components/schemas/"


def describe(operations: Sequence[Operation], prefix: str) -> dict[str, Any]:
    models: set[type[BaseModel]] = {model for each in operations for model in (each.body, each.answer) if model}
    models.update([Problem, Received, Conditions, *(model.spec for model in models if issubclass(model, Changes))])
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMAS + "{model}"
    )
    schemas = definitions["$defs"]
    for model in models:
        if issubclass(model, Changes):
            fields = schemas[model.spec.__name__]["properties"]
            optional = {name: {"anyOf": [schema, {"type": "null"}]} for name, schema in fields.items()}
            properties = optional | schemas[Conditions.__name__]["properties"]
            schemas[model.__name__] |= {"properties": properties, "additionalProperties": False}
    reference = {model: references[model, "validation"] for model in models}
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _operation(operation, reference)
    paths |= {path: {"post": _hook(path, reference)} for path in (webhooks.WITH_HEADER, webhooks.WITH_PATH)}
    bearer = {"type": "http", "scheme": "bearer"}
    schemes = {"token": bearer, "webhook": bearer | {"description": "An incoming webhook's secret"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Orchestra", "version": version("orchestra")},
        "servers": [{"url": prefix}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": schemes},
    }


def _hook(path: str, reference: dict[type[BaseModel], Any]) -> dict[str, Any]:
    post = Operation("POST", path, (200,), webhooks.post_to_webhook, None, None, Received, can_stream=False)
    described, text = _operation(post, reference), {"type": "string"}
    key = {
        "in": "header",
        "description": "A post that repeats a key is answered as the first was, and posts nothing",
        "schema": text | {"maxLength": limits.WEBHOOK_KEY_CHARS},
    }
    bodies = {
        "application/json": {"schema": {}},
        "text/plain": {"schema": text},
        "application/x-www-form-urlencoded": {"schema": {"type": "object", "properties": {"payload": text}}},
    }
    has_header = path == webhooks.WITH_HEADER
    return described | {
        "operationId": "post_to_webhook" if has_header else "post_to_webhook_url",
        "security": [{"webhook": []}] if has_header else [],
        "parameters": [*described["parameters"], *({"name": name} | key for name in webhooks.KEY_HEADERS)],
        "requestBody": {"required": True, "content": bodies},
    }


def _operation(operation: Operation, reference: dict[type[BaseModel], Any]) -> dict[str, Any]:
    content: dict[str, Any] = {media_type: {} for media_type in operation.gives}
    if operation.answer:
        content["application/json"] = {"schema": reference[operation.answer]}
    if operation.can_stream:
        content["text/event-stream"] = {"schema": {"type": "string"}}
    query = operation.query.model_json_schema() if operation.query else {}
    described = {
        "operationId": operation.handler.__name__,
        "description": getdoc(operation.handler),
        "parameters": [
            *map(_path_parameter, re.findall(r"{(\w+)}", operation.path)),
            *(
                {"name": name, "in": "query", "required": name in query.get("required", ()), "schema": schema}
                for name, schema in query.get("properties", {}).items()
            ),
        ],
        "responses": {
            **{str(status): {"description": "Done", "content": content} for status in operation.statuses},
            "default": {"description": "Refused", "content": {MEDIA_TYPE: {"schema": reference[Problem]}}},
        },
    }
    if operation.body:
        described["requestBody"] = {"content": {"application/json": {"schema": reference[operation.body]}}}
    if operation.takes:
        described["requestBody"] = {"content": {operation.takes: {}}}
    return described


def _path_parameter(name: str) -> dict[str, Any]:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "integer" if name == "id" else "string"}}
