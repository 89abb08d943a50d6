"""A host that a test plays by hand against a real server. It runs nothing, so it needs no sandbox."""

import json
from contextlib import closing, contextmanager
from itertools import count

from websockets.sync.client import connect

from orchestra.actions.people import accounts
from orchestra.protocol.turns import LINK_PATH, VERSION
from support.installation import TIMEOUT_S

# It sends no heartbeats.
PATIENT = {"ORCHESTRA_HOST_TIMEOUT": "600"}


@contextmanager
def manual_host(installation, name, *, greets=True, **hello):
    with closing((actions := installation._actions()).database):
        token = actions.run_from_command(accounts.create_host_token, name)
    url = f"ws{installation.url.removeprefix('http')}{LINK_PATH}"
    with connect(url, additional_headers={"Authorization": f"Bearer {token}"}, proxy=None, max_queue=None) as socket:
        host = ManualHost(socket, name)
        if greets:
            host.greet(**hello)
        yield host


class ManualHost:
    def __init__(self, socket, name):
        self.name, self.numbers = name, count(1)
        # By agent, the order that started its newest generation.
        self.orders = {}
        self._socket, self._agents, self._turns, self._asked = socket, {}, [], []

    def greet(self, **hello):
        usual = {"protocol": VERSION, "host_id": "one", "boot_id": "b", "generations": [], "sandbox": "on"}
        self.request("hello", **usual | hello)

    def notify(self, method, **params):
        self._socket.send(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))

    def request(self, method, **params):
        number = next(self.numbers)
        self._socket.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))
        while (message := self._receive()).get("id") != number or "method" in message:
            pass
        assert "error" not in message, message
        return message["result"]

    def turn(self, agent):
        """Waits for the agent's next turn."""
        while not (turn := next((each for each in self._turns if self._agents[each["generation"]] == agent), None)):
            self._receive()
        self._turns.remove(turn)
        return ManualTurn(self, {name: turn[name] for name in ("generation", "turn", "attempt")})

    def answer(self, method, **result):
        """Waits for the server to ask, answers, and returns what was asked."""
        asked = self.asked(method)
        self._socket.send(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}))
        return asked["params"]

    def asked(self, method):
        """Waits for the server to ask."""
        while not (asked := next((each for each in self._asked if each["method"] == method), None)):
            self._receive()
        self._asked.remove(asked)
        return asked

    def _receive(self):
        message = json.loads(self._socket.recv(TIMEOUT_S))
        if message.get("method") == "generation.start":
            order = message["params"]
            self._agents[order["generation"]], self.orders[order["agent"]] = order["agent"], order
        elif message.get("method") == "turn.start":
            self._turns.append(message["params"])
        elif {"method", "id"} <= message.keys():
            self._asked.append(message)
        return message


class ManualTurn:
    def __init__(self, host, attempt):
        self._host, self._attempt, self.id = host, attempt, attempt["turn"]

    def permit(self, action, effect="execute", tool="Bash"):
        """Asks for permission, and returns the id of the card if it has to wait."""
        return self._ask({"kind": "permission", "effect": effect, "tool": tool, "action": action})

    def ask_to_publish(self, publication):
        request = {"kind": "permission", "effect": "publish", "tool": f"Publish app: {publication.title}"}
        return self._ask(request | {"action": publication.text, "publication": publication.model_dump()})

    def question(self, question, *options):
        return self._ask({"kind": "question", "question": question, "options": options})

    def call(self, tool, **arguments):
        """Calls one of the server's tools."""
        call = {"id": f"call{next(self._host.numbers)}", "name": tool, "arguments": json.dumps(arguments)}
        result = self._report("turn.call", call=call)["result"]
        assert not result["is_error"], result

    def call_outside(self, server, tool, **arguments):
        """Calls a tool of an outside MCP server, and returns the id of the card if it has to wait."""
        call = {"id": f"call{next(self._host.numbers)}", "name": f"{server}__{tool}"}
        call["arguments"] = json.dumps(arguments)
        return self._report("turn.call", call=call, mcp_tool={"name": tool}).get("card")

    def use(self, name, arguments, result=None, *, is_error=False):
        """Reports a coding agent's own tool. With no result it is running."""
        said = {"name": name, "arguments": json.dumps(arguments), "result": result, "is_error": is_error}
        self._report("turn.activity", call={"id": f"{name} {arguments}"[:300]} | said)

    def plan(self, steps, narration=""):
        self._report(
            "turn.activity", narration=narration, plan=[{"text": text, "state": steps[text]} for text in steps]
        )

    def setup(self, project, state, output=""):
        self._report("turn.setup", project=project, state=state, output=output)

    def published(self, project, commit, pull_request=None):
        self._report("turn.published", project=project, commit=commit, pull_request=pull_request)

    def found(self, *sources):
        self._report("turn.search", sources=sources)

    def write(self, offset, text):
        self._host.notify("turn.delta", **self._attempt, offset=offset, text=text)

    def reply(self, text):
        self._report("turn.end", outcome="done", response={"text": text})

    def fail(self, cause):
        self._report("turn.end", outcome="failed", cause=cause)

    def _ask(self, request):
        return self._report("turn.ask", call_id=f"ask{next(self._host.numbers)}", request=request).get("card")

    def _report(self, method, **params):
        return self._host.request(method, **self._attempt, number=next(self._host.numbers), **params)
