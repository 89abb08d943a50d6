"""Tries every operation of the OpenAPI description on each database, and prints what the server failed on.

Some operations make the server look up an address, connect to it or run git. So no host is attached, and this runs only
in a network that has nothing but loopback, where `tests/server/test_api_fuzzing.py` puts it.

    api_fuzzing.py FOLDER EXAMPLES SEED
"""

import gc
import json
import socket
import sys
import traceback
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote

import hypothesis
import requests
import schemathesis
from anyio.from_thread import start_blocking_portal
from hypothesis import strategies as st
from schemathesis.core.failures import FailureGroup
from starlette.testclient import TestClient

from orchestra.actions.people import accounts
from orchestra.actions.webhooks import incoming
from orchestra.api.mount import PREFIX, erasure
from orchestra.app import build_app
from orchestra.schemas.automation import IncomingSpec
from orchestra.settings import Settings
from orchestra.store.engine import for_writing
from orchestra.store.rows import Transaction
from orchestra.store.search import forget_all, index_all
from orchestra.store.tables import Table
from support.action_harness import CHANNEL, ActionHarness
from support.fuzzing.edge_values import NOWHERE, awkward_requests, usual_request
from support.postgres import running_postgres
from support.samples.full_channel import OLGA, fill, real_parameters


class Target:
    """An admin's client of a full installation, which is put back as it was when a request has used something up."""

    def __init__(self, settings, portal):
        self.harness = harness = ActionHarness(settings)
        self.things = fill(harness, NOWHERE)
        self.things["hooks"] = harness.do(incoming.create_incoming, OLGA, CHANNEL, IncomingSpec(name="fuzzed"))[1]
        root = harness.say("@olga a topic", in_new_thread=True)
        # These need a thread, or a message of the caller's own.
        self._own = {f"{method} /channels/{{name}}/follow": {"name": root.thread} for method in ("PUT", "DELETE")}
        self._own["PATCH /channels/{name}/messages/{id}"] = {"id": root.id}
        harness.do(accounts.create_host_token, "far")
        self._token, self._engine = harness.do(accounts.create_api_token, "ada"), harness.actions.database.engine
        self._http = TestClient(build_app(settings, harness.actions), follow_redirects=False)
        # One event loop for all requests, without the server's own loops.
        self._http.portal = portal
        tables = [table.name for table in Table.metadata.sorted_tables]
        self._run([f'CREATE TABLE "kept_{table}" AS SELECT * FROM "{table}"' for table in tables])
        self._restoring = [f'DELETE FROM "{table}"' for table in reversed(tables)]
        self._restoring += [f'INSERT INTO "{table}" SELECT * FROM "kept_{table}"' for table in tables]
        self.name, self._is_changed = self._engine.name, False

    def send(self, method, path, parameters, query, content, headers):
        """`parameters` are those that are not to be real. Each is percent-encoded already."""
        real = real_parameters(path, self.things) | self._own.get(f"{method} {path}", {})
        url = PREFIX + path.format_map(real | parameters)
        headers = {"Authorization": f"Bearer {self.things['hooks'] if path == '/hooks' else self._token}"} | headers
        while True:
            answer = self._http.request(method, f"{url}?{query}", content=content, headers=headers)
            if not (self._is_changed and answer.status_code in (401, 403, 404, 409, 429)) or parameters:
                self._is_changed |= method != "GET" and answer.is_success
                return answer
            self.put_back()

    def put_back(self):
        if self._is_changed:
            self._run(self._restoring)
        self._is_changed = False

    def _run(self, statements):
        with for_writing(self._engine).begin() as connection:
            forget_all(Transaction(connection))
            for statement in statements if self._engine.name == "sqlite" else [";".join(statements)]:
                connection.connection.cursor().execute(statement)
            index_all(Transaction(connection))


class Trial:
    def __init__(self, targets):
        self._targets, self.faults, self.reached, self.requests = targets, {}, set(), 0

    def send(self, operation, parameters, query, content, headers, case=None):
        for target in self._targets:
            self.requests += 1
            try:
                answer = target.send(operation.method.upper(), operation.path, parameters, query, content, headers)
                # That it says so is all that can be asked of a server with no host.
                if answer.is_success or (answer.status_code == 503 and "is offline" in answer.text):
                    self.reached.add(operation.label)
                else:
                    assert answer.status_code < 500, answer.text
                if case:
                    case.validate_response(answer, checks=_CONFORMANCE)
            except (Exception, FailureGroup) as error:
                ours = [each for each in traceback.extract_tb(error.__traceback__) if "/orchestra/" in each.filename]
                where = " < ".join(f"{Path(each.filename).name}:{each.lineno}" for each in ours[::-1][:5])
                said = repr((parameters, query, content, headers))[:400]
                self.faults.setdefault(f"{operation.label} on {target.name}: {where}", f"{error!r:.400} for {said}")

    def generate(self, operation, examples, seed):
        """Most cases keep the real path, and some the usual fields, or few would get past the first refusal."""
        usual_query, usual_body = usual_request(operation.label)
        cases = st.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)

        @hypothesis.seed(seed)
        @hypothesis.settings(_QUICK, max_examples=examples)
        @hypothesis.given(cases, st.randoms())
        def run(case, random):
            parameters = {name: value for name, value in case.path_parameters.items() if random.random() > 0.85}
            if random.random() < 0.7:
                case.query = usual_query | _few(case.query or {}, random)
                if isinstance(usual_body, dict) and isinstance(case.body, dict):
                    case.body = usual_body | _few(case.body, random)
            given = case.as_transport_kwargs("http://server")
            prepared = requests.Request(**given | {"url": "http://server", "auth": None}).prepare()
            headers = {
                name.encode(): value.encode("latin-1")
                for name, value in prepared.headers.items()
                if name.lower() not in ("authorization", "content-length")
            }
            self.send(operation, parameters, prepared.url.partition("?")[2], prepared.body, headers, case)

        run()

    def sweep(self, operation):
        for parameters, query, body in awkward_requests(operation.label, operation.definition.raw):
            encoded = "&".join(f"{name}={_escaped(value)}" for name, value in query.items())
            content = None if operation.method == "get" else json.dumps(body)
            self.send(operation, {name: _escaped(value) for name, value in parameters.items()}, encoded, content, {})


_QUICK = hypothesis.settings(
    database=None, deadline=None, phases=[hypothesis.Phase.generate], suppress_health_check=list(hypothesis.HealthCheck)
)
_CONFORMANCE = [schemathesis.checks.content_type_conformance, schemathesis.checks.response_schema_conformance]


def _few(fields, random):
    return dict(random.sample(list(fields.items()), min(len(fields), 2)))


def _escaped(value):
    return quote(str(value), safe="", errors="surrogatepass")


def main(folder, examples, seed):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "generated addresses must lead nowhere"
    gc.set_threshold(20_000)
    with ExitStack() as stack:
        # No loop works off the erasure that a redaction would wait for.
        stack.enter_context(patch.object(erasure, "_WAIT_S", 0))
        portal, postgres = stack.enter_context(start_blocking_portal()), stack.enter_context(running_postgres())
        targets = []
        for name, url in (("sqlite", None), ("postgresql", postgres.new_database())):
            settings = Settings(data=folder / name, database_url=url, secret_key="s", outbound_networks="127.0.0.1")
            targets.append(Target(settings, portal))
            stack.enter_context(closing(targets[-1].harness.actions.database))
        description = targets[0].send("GET", "/openapi.json", {}, "", None, {}).json()
        schema = schemathesis.openapi.from_dict(description)
        # Halves of surrogate pairs too.
        schema.config.generation.codec = None
        operations = [each.ok() for each in schema.get_all_operations()]
        trial = Trial(targets)
        for operation in operations:
            trial.sweep(operation)
            trial.generate(operation, examples, seed)
            for target in targets:
                target.put_back()
    unreached = sorted({each.label for each in operations} - trial.reached)
    print(json.dumps({"requests": trial.requests, "faults": trial.faults, "unreached": unreached}, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
