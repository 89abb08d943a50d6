"""Responses in which a provider has run its own web search, in each one's wire format."""

from support.fakes import provider_formats as formats

REPORT = "The canteen opens at eleven."
CITED = {"url": "https://canteen.example/hours", "title": "Opening hours"}
UNCITED = {"url": "https://other.example/", "title": "Something else"}
ENCRYPTED = "ZW5jcnlwdGVk"


def anthropic(model, *, pauses=False, has_searched=False, error=None):
    """A response that `pauses` ends after its search, and one that `has_searched` goes on from there."""
    use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    results = [{"type": "web_search_result", "encrypted_content": ENCRYPTED, **page} for page in (UNCITED, CITED)]
    content = {"type": "web_search_tool_result_error", "error_code": error} if error else results
    citation = {"type": "web_search_result_location", "encrypted_index": ENCRYPTED, "cited_text": "11:00", **CITED}
    search = [
        (use, [{"type": "input_json_delta", "partial_json": '{"query": "canteen"}'}]),
        ({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content}, []),
    ]
    cites = [] if error else [{"type": "citations_delta", "citation": citation}]
    answer = [
        ({"type": "text", "text": ""}, [{"type": "text_delta", "text": REPORT[:12]}]),
        ({"type": "text", "text": "", "citations": []}, [*cites, {"type": "text_delta", "text": REPORT[12:]}]),
    ]
    start, *ending = formats.anthropic(model=model, finish="pause_turn" if pauses else None)
    ending[0]["usage"]["server_tool_use"] = {"web_search_requests": int(not has_searched), "web_fetch_requests": 0}
    events = [start]
    for index, (block, deltas) in enumerate(search if pauses else answer if has_searched else search + answer):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return [*events, *ending]


def responses(model):
    created, added, delta, done, completed = formats.responses(REPORT, model=model)
    action = {"type": "search", "query": "canteen", "sources": [{"type": "url", "url": UNCITED["url"]}]}
    call = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action}
    annotation = {"type": "url_citation", "start_index": 0, "end_index": len(REPORT), **CITED}
    done["item"]["content"][0]["annotations"].append(annotation)
    completed["response"]["output"].insert(0, call)
    where = {"item_id": "msg_1", "content_index": 0}
    search = [{"type": f"response.output_item.{step}", "output_index": 0, "item": call} for step in ("added", "done")]
    cites = {"type": "response.output_text.annotation.added", "annotation_index": 0, "annotation": annotation, **where}
    whole = {"type": "response.output_text.done", "text": REPORT, "logprobs": [], **where}
    message = [event | {"output_index": 1} for event in (added, delta, cites, whole, done)]
    events = [created, *search, *message, completed]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def google(model):
    events = formats.google(REPORT, model=model)
    events[-1]["candidates"][0]["groundingMetadata"] = {
        "webSearchQueries": ["canteen"],
        "groundingChunks": [{"web": {"uri": page["url"], "title": page["title"]}} for page in (UNCITED, CITED)],
        "groundingSupports": [{"segment": {"endIndex": len(REPORT), "text": REPORT}, "groundingChunkIndices": [1]}],
    }
    return events


def openrouter(model):
    annotation = {"type": "url_citation", "url_citation": {"start_index": 0, "end_index": 0, "content": "11", **CITED}}
    usage = formats.CHAT_USAGE | {"cost": 0.02, "server_tool_use_details": {"web_search_requests": 1}}
    text, *ending = formats.chat(REPORT, model=model, usage=usage, provider="OpenAI")
    return [text, formats.chunk({"annotations": [annotation]}, model=model, provider="OpenAI"), *ending]
