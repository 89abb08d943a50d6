"""Where programs post to incoming webhooks. The webhook's secret is their only credential."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from orchestra.actions.incoming import TooFast, earlier_post, receive, webhook_with
from orchestra.api.credentials import bearer_token
from orchestra.api.operations import read_body
from orchestra.api.problems import answer_with_problem
from orchestra.api.server import server_of
from orchestra.core import limits
from orchestra.core.errors import Invalid
from orchestra.core.webhook_bodies import text_of

WITH_HEADER, WITH_PATH = "/hooks", "/hooks/{secret}"
# The standard header, then those under which senders repeat a delivery by themselves.
KEY_HEADERS = ("Idempotency-Key", "webhook-id", "X-GitHub-Delivery")
_TOO_LARGE = f"a post to a webhook holds at most {limits.WEBHOOK_BYTES // 1024} KiB"


async def post_to_webhook(request: Request) -> Response:
    """Posts to an incoming webhook's channel: up to 64 KiB of plain text, any JSON, or a message written for Slack."""
    actions, shares = server_of(request).actions, server_of(request).shares
    secret = (request.path_params.get("secret") or bearer_token(request) or "").strip()
    async with shares.turn(secret, "authenticating"):
        webhook = await actions.database.read(webhook_with, secret)
    key, body = _key(request), await read_body(request, limits.WEBHOOK_BYTES, _TOO_LARGE)
    text = text_of(body, request.headers.get("Content-Type", ""))
    try:
        async with shares.turn(secret, "reading"):
            earlier = await actions.database.read(earlier_post, webhook, text, key, actions.clock())
            answer = earlier or await actions.do(receive, secret, text, key)
    except TooFast as refusal:
        response = await answer_with_problem(request, refusal)
        response.headers["Retry-After"] = str(refusal.wait_s)
        return response
    # Not 201, which programs that were written for Slack take for a failure.
    return Response(answer.model_dump_json(), 200, {"Cache-Control": "no-store"}, "application/json")


def _key(request: Request) -> str | None:
    key = next((value for name in KEY_HEADERS if (value := request.headers.get(name, "").strip('" '))), None)
    if key and len(key) > limits.WEBHOOK_KEY_CHARS:
        raise Invalid(f"an idempotency key holds at most {limits.WEBHOOK_KEY_CHARS} characters")
    return key


ROUTES = [Route(path, post_to_webhook, methods=["POST"]) for path in (WITH_HEADER, WITH_PATH)]
