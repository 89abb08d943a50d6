"""The rules that each provider's API applies to a request, from its documentation and its published errors."""

import json
import re
from collections import defaultdict
from contextlib import suppress

BOUND = (
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation. Remove the block, or set "
    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
)
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_ANTHROPIC_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_GEMINI_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
_THINKING = ("thinking", "redacted_thinking")


class Refused(Exception):
    def __init__(self, message, status=400, code="invalid_request_error"):
        super().__init__(message)
        self.status = status
        self.body = {"type": "error", "error": {"type": code, "code": code, "message": message}}


def require(condition, message):
    if not condition:
        raise Refused(message)


class ProviderRules:
    """Checks the requests to one account. It remembers what it has signed, and in which conversation."""

    def __init__(self):
        # OpenAI's limit on tokens a minute. A token is taken as four bytes.
        self.tokens_per_minute = None
        self._bindings = defaultdict(list)
        self._phases = {}

    def check(self, request):
        path, body = request.path.partition("?")[0], request.body
        if path.endswith("/v1/messages"):
            require("anthropic-version" in request.headers, "anthropic-version: header is required")
            _anthropic(body)
            self._check_thinking(body)
        elif path.endswith("/responses"):
            self._check_rate(request)
            _responses(body)
            self._check_phases(body)
        elif path.endswith("/chat/completions"):
            _chat(body)
            if body["model"].startswith("anthropic/"):
                _root_schemas(tool["function"]["parameters"] for tool in body.get("tools", []))
                self._check_thinking(body)
        elif path.endswith(":streamGenerateContent"):
            _gemini(body, needs_signatures="gemini-3" in path)

    def note(self, request, events):
        """Remembers the signatures and phases in a response."""
        events = [event for event in events if isinstance(event, dict)]
        for item in (event["item"] for event in events if event.get("type") == "response.output_item.done"):
            if "phase" in item:
                self._phases[_text_of(item)] = item["phase"]
        if signatures := re.findall(r'"signature": "([^"]+)"', json.dumps(events)):
            messages = request.body["messages"]
            sent = [signature for message in messages for signature in _signatures(message)]
            for previous, signature in zip([sent[-1] if sent else None, *signatures], signatures, strict=False):
                self._bindings[signature].append((_prefix(request.body, len(messages)), previous))

    def forget_prefixes(self):
        """Makes all thinking so far invalid, as a gateway does when it starts to change requests."""
        self._bindings = defaultdict(list, {signature: [] for signature in self._bindings})

    def _check_thinking(self, body):
        """A block needs the prefix that it was made with and, unless it is the first, the same block before it."""
        if body.get("thinking", {}).get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block":
            return
        last = None
        for place, message in enumerate(body["messages"]):
            for signature in _signatures(message):
                require(signature in self._bindings, f"messages.{place}: Invalid `signature` in `thinking` block")
                prefix, made = _prefix(body, place), self._bindings[signature]
                require(any(prefix == it and last in (None, before) for it, before in made), BOUND)
                last = signature

    def _check_rate(self, request):
        if (limit := self.tokens_per_minute) and (tokens := len(request.raw) // 4) > limit:
            message = (
                f"Request too large for {request.body['model']} in organization org-1 on tokens per min (TPM): "
                f"Limit {limit}, Requested {tokens}. The input or output tokens must be reduced."
            )
            raise Refused(message, 429, "rate_limit_exceeded")

    def _check_phases(self, body):
        """OpenAI asks for each phase back, and answers worse without it. Here that is an error, so that it shows."""
        for item in body["input"]:
            if item.get("role") == "assistant" and (phase := self._phases.get(_text_of(item))):
                require(item.get("phase") == phase, f"an assistant message has lost its phase, {phase}")


def _text_of(item):
    content = item["content"]
    return (content if isinstance(content, str) else "".join(part["text"] for part in content)).strip()


def _blocks(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signatures(message):
    return [it["signature"] for it in [*_blocks(message), *message.get("reasoning_details", [])] if it.get("signature")]


def _prefix(body, count):
    """What a thinking block is bound to. Earlier thinking and cache markers are no part of it."""
    messages = [
        (it["role"], it.get("tool_calls"), [block for block in _blocks(it) if block["type"] not in _THINKING])
        for it in body["messages"][:count]
    ]
    return json.loads(
        json.dumps([body.get("system"), body.get("tools"), messages]),
        object_hook=lambda fields: {name: value for name, value in fields.items() if name != "cache_control"},
    )


def _tool_names(names, pattern):
    require(all(map(pattern.fullmatch, names)), f"tools: a name does not match the pattern {pattern.pattern}")
    require(len(set(names)) == len(names), "tools: Tool names must be unique.")


def _root_schemas(schemas):
    for schema in schemas:
        require(schema.get("type") == "object", "input_schema.type: Input should be 'object'")
        is_combined = schema.keys() & {"oneOf", "allOf", "anyOf"}
        require(not is_combined, "input_schema does not support oneOf, allOf, or anyOf at the top level")


def _anthropic(body):
    messages, tools = body["messages"], body.get("tools", [])
    require("max_tokens" in body, "max_tokens: Field required")
    require(json.dumps(body).count('"cache_control": {') <= 4, "A maximum of 4 blocks with cache_control is allowed")
    _tool_names([tool["name"] for tool in tools], _ANTHROPIC_NAME)
    _root_schemas(tool["input_schema"] for tool in tools if not tool.get("type", "").startswith("web_search"))
    is_paused = messages and any(block["type"] == "web_search_tool_result" for block in _blocks(messages[-1])[-1:])
    require(
        is_paused or (messages and messages[-1]["role"] == "user"), "The conversation must end with a user message."
    )
    awaited, used = [], []
    for place, message in enumerate(messages):
        blocks = _blocks(message)
        require(blocks, f"messages.{place}: all messages must have non-empty content")
        for block in blocks:
            require(block["type"] != "text" or block["text"].strip(), "text blocks must contain non-whitespace text")
            require(not block.get("is_error") or block["content"], "content cannot be empty if `is_error` is true")
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id") for block in blocks[: len(awaited)]]
        require(
            set(leading) == set(awaited), "`tool_use` ids were found without `tool_result` blocks immediately after"
        )
        require(len(results) == len(awaited), "unexpected `tool_use_id` found in `tool_result` blocks")
        used += (awaited := [block["id"] for block in blocks if block["type"] == "tool_use"])
    require(all(re.fullmatch(r"[a-zA-Z0-9_-]+", each) for each in used), "tool_use.id: String should match pattern")
    require(len(set(used)) == len(used), "`tool_use` ids must be unique")


def _responses(body):
    items = body["input"]
    _tool_names([tool["name"] for tool in body.get("tools", []) if tool["type"] == "function"], _NAME)
    calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
    outputs = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
    require(set(calls) <= set(outputs), "No tool output found for function call.")
    require(set(outputs) <= set(calls), "No tool call found for function call output.")
    require(all(len(each) <= 64 for each in calls), "Invalid 'input.call_id': string too long.")
    for item, following in zip(items, [*items[1:], {}], strict=True):
        require("phase" not in item or item["role"] == "assistant", "Unknown parameter: 'input.phase'.")
        if item.get("type") == "reasoning":
            is_kept = body.get("store", True) or item.get("encrypted_content")
            require(is_kept, "Items are not persisted when `store` is set to false.")
            is_followed = (
                following.get("type") in ("reasoning", "function_call") or following.get("role") == "assistant"
            )
            require(is_followed, "Item of type 'reasoning' was provided without its required following item.")


def _chat(body):
    model, awaited, last_role = body["model"].lower(), set(), None
    _tool_names([tool["function"]["name"] for tool in body.get("tools", []) if tool["type"] == "function"], _NAME)
    for message in body["messages"]:
        role, calls = message["role"], message.get("tool_calls") or []
        if role == "tool":
            require(message["tool_call_id"] in awaited, "A 'tool' message must answer a preceding 'tool_calls'.")
            awaited.remove(message["tool_call_id"])
        else:
            require(not awaited, "An assistant message with 'tool_calls' must be followed by tool messages.")
            awaited = {call["id"] for call in calls}
        if role == "assistant":
            require(message.get("content") or calls, "An assistant message must have either content or tool_calls.")
            require(all(_is_object(call["function"]["arguments"]) for call in calls), "arguments: not a JSON object")
            if model.startswith("deepseek-") and body.get("tools"):
                has_reasoning = message.get("reasoning_content") is not None
                require(has_reasoning, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        if "stral" in model:
            require((last_role, role) != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
        last_role = role
    require(not awaited, "An assistant message with 'tool_calls' must be followed by tool messages.")


def _is_object(text):
    with suppress(ValueError):
        return isinstance(json.loads(text), dict)
    return False


def _gemini(body, needs_signatures):
    contents = body["contents"]
    functions = [it for tool in body.get("tools", []) for it in tool.get("functionDeclarations", [])]
    _tool_names([it["name"] for it in functions], _GEMINI_NAME)
    require(contents and all(it.get("parts") for it in contents), "contents.parts must not be empty.")
    # Signatures are checked only in the current turn, which starts at the last text from the user.
    prompts = [place for place, it in enumerate(contents) if it["role"] == "user" and "text" in it["parts"][-1]]
    awaited, last_role = 0, None
    for place, content in enumerate(contents):
        results = sum("functionResponse" in part for part in content["parts"])
        require(results == awaited, "The number of function response parts must equal that of function call parts.")
        if calls := [part for part in content["parts"] if "functionCall" in part]:
            require(last_role == "user", "A function call turn must come after a user or a function response turn.")
            is_checked = needs_signatures and place > max(prompts, default=0)
            require(not is_checked or calls[0].get("thoughtSignature"), "Function call is missing a thought_signature.")
        awaited, last_role = len(calls), content["role"]
    require(not awaited, "The number of function response parts must equal that of function call parts.")
