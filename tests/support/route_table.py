"""Who may use each route. `tests/web/test_routes.py` walks them in this order, so what destroys comes last.

A parameter in a path stands for the thing of that kind in the walk's channel. Where there is a choice, it is the
crew's, which is backstage.
"""

from dataclasses import dataclass
from enum import IntEnum


class Who(IntEnum):
    STRANGER = 0  # is not signed in
    OUTSIDER = 1  # is signed in, and is not in the channel
    MEMBER = 2
    OWNER = 3
    ADMIN = 4  # is not in the channel either


@dataclass(frozen=True)
class Entry:
    # The first who is let through, and the status that they get. A host's or a remote's absence may be that status.
    least: Who
    status: int = 200
    query: str = ""
    body: object = None
    # What a member gets who is not let through.
    refusal: int = 403
    # It shows backstage text to the owner and admins, which proves that the walk would see a leak.
    backstage: bool = False
    # A finding of the walk's that is meant to be so.
    excused: str = ""


ANYONE, SIGNED_IN, MEMBER, OWNER, ADMIN = Who
API, ROOM, UI, PAGE = "/api/v1", "/api/v1/channels/{name}", "/ui/channels/{name}", "/channels/{name}"
UNAUDITED = "is not audited"
_SCRIPT = {"kind": "script", "replies": ["Hello."]}
_MODEL = {"kind": "model", "model": "openai-compatible:m", "base_url": "{nowhere}"}

ROUTES = {
    "GET /healthz": Entry(ANYONE),
    "GET /readyz": Entry(ANYONE),
    "GET /metrics": Entry(ADMIN),
    f"GET {API}/openapi.json": Entry(ANYONE),
    "GET /static/{path}": Entry(ANYONE),
    "GET /manifest.webmanifest": Entry(ANYONE),
    "GET /service-worker.js": Entry(ANYONE),
    # These take a secret of their own, for which nobody's session can stand in.
    "GET /setup/{token}": Entry(ANYONE, 410),
    "POST /setup/{token}": Entry(ANYONE, 410),
    "GET /join/{token}": Entry(ANYONE, 410),
    "POST /join/{token}": Entry(ANYONE, 410),
    "POST /sign-in": Entry(ANYONE, 403),
    "POST /sign-in/oidc": Entry(ANYONE, 404),
    "GET /sign-in/oidc/callback": Entry(ANYONE, 404),
    f"POST {API}/hooks": Entry(ANYONE, 401),
    f"POST {API}/hooks/{{secret}}": Entry(ANYONE, 401),
    f"SOCKET {API}/host": Entry(ANYONE, 403),
    # Pages
    "GET /sign-in": Entry(ANYONE),
    "GET /": Entry(SIGNED_IN),
    "GET /account": Entry(SIGNED_IN),
    "POST /account": Entry(SIGNED_IN, 403),
    "GET /agents": Entry(SIGNED_IN),
    "GET /inbox": Entry(SIGNED_IN),
    # Memories belong to a person and not to a channel.
    "GET /memories": Entry(SIGNED_IN, backstage=True, excused=UNAUDITED),
    "GET /new-channel": Entry(SIGNED_IN),
    "GET /people": Entry(SIGNED_IN),
    "GET /search": Entry(SIGNED_IN, query="q=animal", backstage=True),
    "GET /spending": Entry(SIGNED_IN),
    "GET /transcripts": Entry(SIGNED_IN, backstage=True),
    "GET /agents/{handle}": Entry(ADMIN),
    "GET /audit": Entry(ADMIN),
    "GET /hosts": Entry(ADMIN),
    "GET /hosts/{name}/tokens": Entry(ADMIN),
    "GET /mcp-sign-ins": Entry(ADMIN),
    "GET /mcp-sign-ins/callback/{issuer_hash}": Entry(ADMIN, 403),
    "GET /new-agent": Entry(ADMIN),
    "GET /new-project": Entry(ADMIN),
    "GET /new-provider": Entry(ADMIN),
    "GET /people/{handle}": Entry(ADMIN),
    "GET /projects": Entry(ADMIN),
    "GET /projects/{name}": Entry(ADMIN),
    "GET /providers": Entry(ADMIN),
    "GET /providers/{name}": Entry(ADMIN),
    "GET /welcome": Entry(ADMIN),
    f"GET {PAGE}": Entry(MEMBER, backstage=True),
    f"GET {PAGE}/automation": Entry(MEMBER, backstage=True),
    f"GET {PAGE}/chains/{{id}}": Entry(MEMBER),
    f"GET {PAGE}/turns/{{id}}": Entry(MEMBER, backstage=True),
    f"GET {PAGE}/delete": Entry(OWNER),
    "GET /agents/{handle}/delete": Entry(ADMIN),
    f"GET {PAGE}/settings": Entry(OWNER),
    f"GET {PAGE}/jobs/{{id}}/{{stream}}.txt": Entry(OWNER, 503),
    # What pages load
    "SOCKET /ui/live": Entry(MEMBER, backstage=True),
    f"GET {UI}/mentionable": Entry(MEMBER),
    f"GET {UI}/changes/{{project}}": Entry(MEMBER, 503),
    f"GET {UI}/changes/{{project}}/lines": Entry(MEMBER, 503, query="patch=x"),
    f"GET {UI}/turns/{{id}}/story": Entry(OWNER, backstage=True),
    f"GET {UI}/turns/{{id}}/narration": Entry(OWNER),
    f"GET {UI}/turns/{{id}}/source": Entry(OWNER),
    f"GET {UI}/messages/{{id}}/source": Entry(OWNER, refusal=404, backstage=True),
    f"GET {UI}/history": Entry(OWNER, query="lane=backstage&before=1000", backstage=True),
    f"GET {UI}/turns/{{id}}/calls": Entry(OWNER, backstage=True),
    f"GET {UI}/turns/{{id}}/call": Entry(OWNER, backstage=True),
    f"GET {UI}/jobs/{{id}}": Entry(OWNER),
    f"GET {UI}/agents/{{handle}}/generations/{{id}}": Entry(OWNER),
    # The API's reads
    f"GET {API}/me": Entry(SIGNED_IN),
    f"GET {API}/people": Entry(SIGNED_IN),
    f"GET {API}/tokens": Entry(SIGNED_IN),
    f"GET {API}/agents": Entry(SIGNED_IN),
    f"GET {API}/agents/{{handle}}": Entry(SIGNED_IN),
    f"GET {API}/projects": Entry(SIGNED_IN),
    f"GET {API}/projects/{{project}}": Entry(SIGNED_IN),
    f"GET {API}/providers": Entry(SIGNED_IN),
    f"GET {API}/providers/{{provider}}": Entry(SIGNED_IN),
    f"GET {API}/channels": Entry(SIGNED_IN, excused=UNAUDITED),
    f"GET {API}/unread": Entry(SIGNED_IN),
    f"GET {API}/inbox": Entry(SIGNED_IN),
    f"GET {API}/memories": Entry(SIGNED_IN, backstage=True, excused=UNAUDITED),
    f"GET {API}/search": Entry(SIGNED_IN, query="q=animal", backstage=True),
    f"GET {API}/transcripts": Entry(SIGNED_IN, backstage=True),
    f"GET {API}/audit": Entry(ADMIN),
    f"GET {API}/budget": Entry(ADMIN),
    f"GET {API}/spending": Entry(SIGNED_IN),
    f"GET {API}/hosts": Entry(ADMIN),
    f"GET {ROOM}": Entry(MEMBER),
    f"GET {ROOM}/messages": Entry(MEMBER),
    f"GET {ROOM}/messages?lane=backstage": Entry(OWNER, backstage=True),
    f"GET {ROOM}/events": Entry(MEMBER, query="limit=500", backstage=True),
    f"STREAM {ROOM}/events": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/export": Entry(MEMBER, query="format=jsonl", backstage=True),
    f"GET {ROOM}/export?format=md": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/export?format=csv": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/export?format=html": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/threads": Entry(MEMBER),
    f"GET {ROOM}/turns": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/turns/{{id}}": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/turns/{{id}}/calls": Entry(OWNER, backstage=True),
    f"GET {ROOM}/chains/{{id}}": Entry(MEMBER),
    f"GET {ROOM}/dispatches": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/agents": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/agents/{{handle}}/preamble": Entry(OWNER),
    f"GET {ROOM}/agents/{{handle}}/generations/{{id}}": Entry(OWNER),
    f"GET {ROOM}/attachments/{{id}}": Entry(MEMBER),
    f"GET {ROOM}/approvals": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/questions": Entry(MEMBER),
    f"GET {ROOM}/grants": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/todos": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/jobs": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/jobs/{{id}}/output": Entry(OWNER, 503),
    f"GET {ROOM}/budgets": Entry(MEMBER),
    f"GET {ROOM}/workspace": Entry(MEMBER),
    f"GET {ROOM}/changes/{{project}}": Entry(MEMBER, 503),
    f"GET {ROOM}/schedules": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/schedules/{{schedule}}": Entry(MEMBER, backstage=True),
    f"GET {ROOM}/incoming-webhooks": Entry(OWNER),
    f"GET {ROOM}/outgoing-webhooks": Entry(OWNER),
    f"GET {ROOM}/outgoing-webhooks/{{webhook}}/deliveries": Entry(OWNER),
    # Writes in the channel
    f"POST {UI}/outlook": Entry(MEMBER, body={"text": "Hello."}),
    f"POST {ROOM}/threads": Entry(MEMBER, 201, body={"text": "@ada a word"}),
    f"POST {ROOM}/messages/preview": Entry(MEMBER, body={"text": "Hello."}),
    f"POST {ROOM}/read": Entry(MEMBER, body={"seq": 1}),
    f"POST {ROOM}/attachments": Entry(MEMBER, 201, query="name=a.txt", body="A file."),
    f"DELETE {ROOM}/attachments/{{id}}": Entry(MEMBER, 409),
    f"POST {API}/questions/{{id}}": Entry(MEMBER, body={"answer": "Yes."}),
    f"POST {API}/approvals/{{id}}": Entry(OWNER, body={"decision": "decline"}),
    f"DELETE {ROOM}/grants/{{id}}": Entry(OWNER, refusal=404),
    f"POST {ROOM}/todos": Entry(MEMBER, 201, body={"text": "An item"}),
    # The channel's own events say who changed it.
    f"PATCH {ROOM}/todos/{{id}}": Entry(OWNER, body={"done": True}, refusal=404, backstage=True, excused=UNAUDITED),
    f"DELETE {ROOM}/todos/{{id}}": Entry(OWNER, refusal=404),
    f"POST {ROOM}/turns/{{id}}/review": Entry(MEMBER, body={"state": "flagged"}),
    f"POST {ROOM}/turns/{{id}}/notes": Entry(MEMBER, 201, body={"text": "A note"}),
    f"DELETE {ROOM}/review-notes/{{id}}": Entry(OWNER, refusal=404),
    f"POST {ROOM}/turns/{{id}}/retry": Entry(OWNER),
    f"POST {ROOM}/retry-outage": Entry(MEMBER),
    f"POST {API}/retry-outage": Entry(SIGNED_IN),
    f"POST {ROOM}/jobs/{{id}}/kill": Entry(MEMBER, backstage=True),
    f"POST {ROOM}/schedules": Entry(OWNER, 201, body={"name": "new", "quiet_minutes": 60}),
    f"PATCH {ROOM}/schedules/{{schedule}}": Entry(OWNER, body={"paused": True}),
    f"POST {ROOM}/schedules/{{schedule}}/run": Entry(OWNER),
    f"DELETE {ROOM}/schedules/{{schedule}}": Entry(OWNER),
    f"POST {ROOM}/incoming-webhooks": Entry(OWNER, 201, body={"name": "new"}),
    f"PATCH {ROOM}/incoming-webhooks/{{webhook}}": Entry(OWNER, body={"paused": True}),
    f"POST {ROOM}/incoming-webhooks/{{webhook}}/secret": Entry(OWNER),
    f"DELETE {ROOM}/incoming-webhooks/{{webhook}}": Entry(OWNER),
    f"POST {ROOM}/outgoing-webhooks": Entry(OWNER, 201, body={"name": "new", "url": "{nowhere}"}),
    f"POST {ROOM}/outgoing-webhooks/{{webhook}}/test": Entry(OWNER),
    f"PATCH {ROOM}/outgoing-webhooks/{{webhook}}": Entry(OWNER, body={"paused": True}),
    f"POST {ROOM}/outgoing-webhooks/{{webhook}}/secret": Entry(OWNER),
    f"DELETE {ROOM}/outgoing-webhooks/{{webhook}}": Entry(OWNER),
    f"POST {ROOM}/agents/{{handle}}/restart": Entry(MEMBER),
    f"POST {ROOM}/continue": Entry(MEMBER),
    f"POST {UI}/stop-held": Entry(MEMBER, body={"chain": 1}),
    f"POST {UI}/escape": Entry(MEMBER, body={"chain": 1}),
    f"POST {ROOM}/stop": Entry(MEMBER),
    f"POST {ROOM}/messages": Entry(MEMBER, 201, body={"text": "Hello."}),
    f"GET {ROOM}/messages/{{id}}/redact": Entry(OWNER, refusal=404, backstage=True),
    f"GET {API}/questions/{{id}}/redact": Entry(MEMBER),
    f"GET {API}/approvals/{{id}}/redact": Entry(OWNER, 409, refusal=404),
    f"POST {ROOM}/erase": Entry(MEMBER, body={"text": "animal", "preview": True}),
    f"POST {API}/questions/{{id}}/redact": Entry(MEMBER),
    f"POST {API}/approvals/{{id}}/redact": Entry(OWNER, 409, refusal=404),
    f"POST {ROOM}/messages/{{id}}/redact": Entry(OWNER, refusal=404),
    f"PATCH {ROOM}": Entry(OWNER, body={"goal": "Another"}),
    f"POST {ROOM}/workspace/move": Entry(ADMIN, 422),
    f"POST {ROOM}/close": Entry(OWNER, body={"status": "finished"}),
    f"POST {ROOM}/workspace/discard": Entry(OWNER),
    f"POST {ROOM}/reopen": Entry(OWNER),
    # Writes to what is someone's own: here the owner's
    f"PATCH {API}/memories/{{id}}": Entry(OWNER, body={"text": "Another"}, refusal=404),
    f"DELETE {API}/memories/{{id}}": Entry(OWNER, refusal=404),
    f"DELETE {API}/tokens/{{token_id}}": Entry(OWNER, refusal=404),
    f"DELETE {API}/inbox/{{id}}": Entry(SIGNED_IN, 404),
    f"POST {API}/inbox/clear": Entry(SIGNED_IN),
    f"POST {API}/memories": Entry(SIGNED_IN, 201, body={"agent": "sam", "text": "A note"}),
    f"POST {API}/tokens": Entry(SIGNED_IN, 201),
    f"POST {API}/channels": Entry(SIGNED_IN, 201, body={"name": "new", "agents": ["sam"]}),
    "POST /ui/push/key": Entry(SIGNED_IN),
    "PUT /ui/push/subscription": Entry(SIGNED_IN, 422),
    "DELETE /ui/push/subscription": Entry(SIGNED_IN),
    # Writes to the installation
    f"POST {API}/people": Entry(ADMIN, 201, body={"handle": "new"}),
    f"POST {API}/people/{{handle}}/link": Entry(ADMIN),
    f"PATCH {API}/people/{{handle}}": Entry(ADMIN, body={"admin": True}),
    f"DELETE {API}/people/{{handle}}/identity": Entry(ADMIN),
    f"POST {API}/people/{{handle}}/disable": Entry(ADMIN),
    f"POST {API}/people/{{handle}}/enable": Entry(ADMIN),
    f"POST {API}/agents": Entry(ADMIN, 201, body={"handle": "newer", "runner": _SCRIPT}),
    f"PATCH {API}/agents/{{handle}}": Entry(ADMIN, body={"label": "Another"}),
    f"POST {API}/models/test": Entry(ADMIN, 503, body={"runner": _MODEL}),
    f"POST {API}/models/list": Entry(ADMIN, 503, body={"runner": _MODEL}),
    f"POST {API}/providers": Entry(ADMIN, 201, body={"name": "new", "kind": "openai", "base_url": "{nowhere}"}),
    f"PATCH {API}/providers/{{provider}}": Entry(ADMIN, body={"max_concurrent": 2}),
    f"DELETE {API}/providers/{{provider}}": Entry(ADMIN),
    f"GET {API}/mcp-sign-ins": Entry(ADMIN),
    f"POST {API}/mcp-sign-ins/start": Entry(ADMIN, 404, body={"url": "{nowhere}"}),
    f"POST {API}/mcp-sign-ins/finish": Entry(ADMIN, 403, body={"callback_url": "{nowhere}"}),
    f"POST {API}/mcp-sign-ins/sign-out": Entry(ADMIN, 404, body={"url": "{nowhere}"}),
    f"POST {API}/hosts": Entry(ADMIN, 201, body={"name": "far"}),
    f"DELETE {API}/hosts/{{name}}/tokens": Entry(ADMIN),
    f"PUT {API}/budget": Entry(ADMIN),
    f"PATCH {API}/budget": Entry(ADMIN),
    f"POST {API}/projects": Entry(ADMIN, 422, body={"name": "new", "source": "{nowhere}"}),
    f"PATCH {API}/projects/{{project}}": Entry(ADMIN, body={"setup": "make"}),
    f"DELETE {API}/projects/{{project}}": Entry(ADMIN, 409),
    "POST /ui/tour": Entry(ADMIN),
    "POST /ui/starters/{key}": Entry(ADMIN, 201, body={"runner": _MODEL}),
    "POST /ui/coding-agent": Entry(ADMIN, 201, body={"preset": "claude"}),
    f"DELETE {API}/agents/{{handle}}": Entry(ADMIN),
    f"DELETE {ROOM}": Entry(OWNER),
    "POST /sign-out": Entry(ANYONE),
}

# What differs from a route's entry when it is given a thread's name.
IN_A_THREAD = {
    f"POST {ROOM}/threads": {"status": 409},
    f"PATCH {ROOM}": {"status": 409},
    f"POST {ROOM}/close": {"least": MEMBER},
    f"POST {ROOM}/reopen": {"least": MEMBER},
}
