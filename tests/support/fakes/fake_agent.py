"""A program that stands in for a coding agent. It runs in the sandbox, so it needs only the standard library.

It takes the steps in the last line of its prompt that has the form `DO [[STEP, ARGUMENT, ...], ...]`. To any other
prompt it answers with that prompt. Its flags: --no-load, --system-prompt, --needs-login, --deaf, and --steerable,
with which --too-late refuses each steering message, and --crossing asks to run a command as the first two arrive.
"""

import itertools
import json
import os
import queue
import re
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from pathlib import Path

# Where Claude Code keeps them, which that preset keeps apart for each channel.
SESSIONS = Path.home() / ".claude" / "projects"
SIGN_IN = Path.home() / "signed-in"
OPTIONS = [
    {"optionId": f"id-of-{kind}", "name": kind, "kind": kind}
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


def command(*flags):
    return [os.path.realpath(sys.executable), "-S", __file__, *flags]


def do(*steps):
    return f"DO {json.dumps(steps)}"


class Refused(Exception):
    pass


class Agent:
    def __init__(self):
        self.session = {}
        self.answers = {}
        self.numbers = itertools.count()
        self.writing = threading.Lock()
        self.cancelled = threading.Event()
        self.steering = queue.Queue()
        self.crossings = 2 if "--crossing" in sys.argv else 0
        self.has_asked = threading.Event()

    def serve(self):
        for line in sys.stdin:
            message = json.loads(line)
            if "method" not in message:
                self.answers[message["id"]].put(message.get("result", message))
            elif "id" in message:
                threading.Thread(target=self.handle, args=[message], daemon=True).start()
            elif message["method"] == "session/cancel" and "--deaf" not in sys.argv:
                self.record("cancel")
                self.cancelled.set()

    def handle(self, message):
        try:
            self.send(id=message["id"], result=getattr(self, message["method"].replace("/", "_"))(**message["params"]))
        except Refused as error:
            self.send(id=message["id"], error={"code": error.args[0], "message": error.args[1]})

    def send(self, **message):
        self.raw(json.dumps({"jsonrpc": "2.0"} | message))

    def request(self, method, **params):
        answer = self.answers[number := next(self.numbers)] = queue.Queue()
        self.send(id=number, method=method, params={"sessionId": self.session["id"]} | params)
        self.has_asked.set()
        return answer.get()

    def record(self, event):
        with Path("events").open("a") as events:
            events.write(f"{event}\n")

    def initialize(self, **_):
        sessions = {"close": {}} | ({"systemPrompt": {}} if "--system-prompt" in sys.argv else {})
        can = {"loadSession": "--no-load" not in sys.argv, "mcpCapabilities": {"http": True}}
        can["promptCapabilities"] = {"image": "--images" in sys.argv}
        meta = {"steering": {"supported": "--steerable" in sys.argv}}
        return {"protocolVersion": 1, "agentCapabilities": can | {"sessionCapabilities": sessions}, "_meta": meta}

    def _session_steering(self, prompt, **_):
        if self.crossings:
            self.crossings -= 1
            self.has_asked.clear()
            threading.Thread(target=self.run, args=["true"], daemon=True).start()
            self.has_asked.wait()
            return {"outcome": "injected"}
        is_late = "--too-late" in sys.argv
        self.steering.put("Not steered." if is_late else prompt[0]["text"])
        return {"outcome": "promptRequired" if is_late else "injected"}

    def session_new(self, **params):
        if "--needs-login" in sys.argv and not SIGN_IN.exists():
            raise Refused(-32000, "Authentication required")
        self.session = {"id": uuid.uuid4().hex, "prompts": [], "opened": params, "mode": None}
        self.record("new")
        return {"sessionId": self.session["id"]}

    def session_load(self, **params):
        if not (file := SESSIONS / params["sessionId"]).exists():
            raise Refused(-32002, "Resource not found")
        self.session = json.loads(file.read_text()) | {"opened": params}
        self.record("load")
        self.say("Replayed before the answer.")
        threading.Timer(0.01, self.say, ["Replayed after the answer."]).start()
        return {}

    def session_set_mode(self, **params):
        self.session["mode"] = params["modeId"]
        return {}

    def session_close(self, **_):
        self.record("close")
        if "--deaf" in sys.argv:
            threading.Event().wait()
        return {}

    def session_prompt(self, prompt, **_):
        text = prompt[0]["text"]
        self.session["prompts"].append(text)
        self.session["further_blocks"] = prompt[1:]
        SESSIONS.mkdir(parents=True, exist_ok=True)
        (SESSIONS / self.session["id"]).write_text(json.dumps(self.session))
        if "--blind" in sys.argv and any(block["type"] == "image" for block in prompt):
            raise Refused(-32603, "This model does not support image input")
        self.result = {"stopReason": "end_turn"}
        scripts = re.findall(r"(?m)DO (\[.*\])$", text.rpartition("</earlier-")[2])
        for step, *arguments in json.loads(scripts[-1]) if scripts else [["say", text]]:
            getattr(self, step)(*arguments)
        return self.result | ({"stopReason": "cancelled"} if self.cancelled.is_set() else {})

    # The steps.

    def raw(self, line, times=1):
        with self.writing:
            print(line * times, flush=True)

    def update(self, kind, fields):
        update = {"sessionUpdate": kind} | fields
        self.send(method="session/update", params={"sessionId": self.session["id"], "update": update})

    def say(self, text, message_id="m"):
        self.update("agent_message_chunk", {"content": {"type": "text", "text": text}, "messageId": message_id})

    def tell(self):
        told = json.dumps(self.session | {"env": dict(os.environ), "argv": sys.argv[1:]})
        # So that it mentions nobody.
        self.say(told.replace("@", "\\u0040"))

    def ask(self, call, options=OPTIONS):
        outcome = self.request("session/request_permission", toolCall={"toolCallId": "c"} | call, options=options)
        self.say(chosen := outcome["outcome"].get("optionId", "cancelled"))
        return chosen

    def run(self, line):
        """Once it is allowed to."""
        call = {"toolCallId": "c", "title": "Run it", "kind": "execute", "rawInput": {"command": line}}
        self.update("tool_call", call)
        outcome = self.request("session/request_permission", toolCall={"toolCallId": "c"}, options=OPTIONS)["outcome"]
        allowed = outcome.get("optionId") == "id-of-allow_once"
        output = subprocess.getoutput(line) if allowed else "Declined."
        self.update("tool_call_update", call | {"status": "completed" if allowed else "failed", "rawOutput": output})

    def shell(self, line):
        self.say(subprocess.getoutput(line))

    def hold(self, megabytes):
        self.held = b"x" * (megabytes * 2**20)
        self.wait()

    def detach(self, line):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.Popen(line, shell=True, start_new_session=True, **quiet)

    def elicit(self, message, properties):
        form = {"type": "object", "properties": properties}
        self.say(json.dumps(self.request("elicitation/create", mode="form", message=message, requestedSchema=form)))

    def mcp(self, tool, arguments):
        call = {"toolCallId": f"mcp{next(self.numbers)}", "title": tool, "name": f"mcp__orchestra__{tool}"}
        self.update("tool_call", call | {"rawInput": arguments})
        assert self.request("session/request_permission", toolCall=call, options=OPTIONS)["outcome"]["optionId"]
        [server] = self.session["opened"]["mcpServers"]
        headers = {header["name"]: header["value"] for header in server["headers"]}
        headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        with urllib.request.urlopen(
            urllib.request.Request(server["url"], json.dumps(body).encode(), headers)
        ) as answer:
            self.last_result = answer.read().decode()
            self.update("tool_call_update", call | {"status": "completed", "rawOutput": self.last_result})

    def repeat_result(self):
        self.say(self.last_result)

    def repeat_steering(self):
        self.say(self.steering.get())

    def end(self, fields):
        self.result |= fields

    def refuse(self, code, message):
        raise Refused(code, message)

    def wait(self):
        self.cancelled.wait()

    def later(self, *step):
        """Takes a step between turns, once the test has made the file `go`."""

        def then():
            while not Path("go").exists():
                time.sleep(0.01)
            getattr(self, step[0])(*step[1:])
            self.record("later")

        threading.Thread(target=then, daemon=True).start()

    def die(self, last_words="", times=1):
        print("noise " * (times - 1) + last_words, file=sys.stderr, flush=True)
        os._exit(3)

    def die_once(self):
        if not Path("died").exists():
            Path("died").touch()
            self.die()


def sign_in():
    print(f"Signing in with {sys.argv[1:]}, {'on' if sys.stdin.isatty() else 'without'} a terminal. Code?", flush=True)
    SIGN_IN.write_text(sys.stdin.readline())


if __name__ == "__main__":
    sign_in() if "login" in sys.argv else Agent().serve()
