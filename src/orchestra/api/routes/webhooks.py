"""Routes that manage webhooks, and the route that programs post incoming ones to."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from orchestra.actions import automation, edits
from orchestra.actions.webhooks import incoming, outgoing
from orchestra.actions.webhooks.incoming import TooFast, earlier_post, receive, webhook_with
from orchestra.api.authentication import bearer_token
from orchestra.api.operations import ApiCall, Operations, read_body
from orchestra.api.problems import answer_with_problem
from orchestra.api.server import public_url, server_of
from orchestra.core import limits
from orchestra.core.errors import Invalid, Refusal
from orchestra.core.webhooks.bodies import read_post
from orchestra.core.webhooks.conditions import matches
from orchestra.core.webhooks.polled_events import polled_subjects
from orchestra.core.webhooks.signatures import require_signature
from orchestra.orchestrator.loops.schedules_and_webhooks import is_internal, send
from orchestra.queries import webhooks
from orchestra.queries.paging import slice_of
from orchestra.schemas.automation import (
    DeliveryView,
    IncomingChanges,
    IncomingSpec,
    IncomingView,
    NewIncomingView,
    NewOutgoingView,
    OutgoingChanges,
    OutgoingSpec,
    OutgoingView,
    Received,
)
from orchestra.schemas.requests import Paging
from orchestra.schemas.views import Page
from orchestra.store.tables import IncomingWebhook, OutgoingWebhook
from orchestra.text.webhook_requests import incoming_url

route = Operations()

_IN, _OUT = "/channels/{name}/incoming-webhooks", "/channels/{name}/outgoing-webhooks"

WITH_HEADER, WITH_PATH = "/hooks", "/hooks/{secret}"
# The headers that may hold an idempotency key: the standard one, then those that senders keep when they retry.
KEY_HEADERS = ("Idempotency-Key", "webhook-id", "X-GitHub-Delivery")
_TOO_LARGE = f"a post to a webhook holds at most 5 MiB ({limits.WEBHOOK_BYTES:,} bytes)"


@route("GET", _IN)
async def list_incoming_webhooks(call: ApiCall, name: str, query: Paging) -> Page[IncomingView]:
    """Lists the incoming webhooks through which programs post to the channel."""
    return slice_of(await call.read_in(name, webhooks.incoming), query.after, query.limit)


@route("POST", _IN, 201)
async def create_incoming_webhook(call: ApiCall, name: str, body: IncomingSpec) -> NewIncomingView:
    """Adds an incoming webhook. A program can then post text or JSON to its `url`, with no other credential."""
    return await _new_incoming(call, name, *await call.do(incoming.create_incoming, name, body))


@route("PATCH", _IN + "/{webhook}")
async def update_incoming_webhook(call: ApiCall, name: str, webhook: str, body: IncomingChanges) -> IncomingView:
    """Changes, pauses or resumes an incoming webhook."""
    changed = await call.do(edits.edit_incoming, name, webhook, body.edit)
    return await call.read_in(name, webhooks.incoming_view, changed)


@route("DELETE", _IN + "/{webhook}")
async def delete_incoming_webhook(call: ApiCall, name: str, webhook: str) -> None:
    """Deletes an incoming webhook. The messages that it posted stay."""
    await call.do(automation.remove, name, IncomingWebhook, webhook)


@route("POST", _IN + "/{webhook}/secret")
async def replace_incoming_secret(call: ApiCall, name: str, webhook: str) -> NewIncomingView:
    """Gives an incoming webhook a new secret. The old one stops working at once."""
    return await _new_incoming(call, name, *await call.do(incoming.replace_incoming_secret, name, webhook))


@route("GET", _OUT)
async def list_outgoing_webhooks(call: ApiCall, name: str, query: Paging) -> Page[OutgoingView]:
    """Lists the outgoing webhooks that report the channel's events, with their last deliveries."""
    return slice_of(await call.read_in(name, webhooks.outgoing), query.after, query.limit)


@route("POST", _OUT, 201)
async def create_outgoing_webhook(call: ApiCall, name: str, body: OutgoingSpec) -> NewOutgoingView:
    """Adds an outgoing webhook. Only an admin may give it an internal address."""
    await call.read_in(name, webhooks.webhooks, OutgoingWebhook)
    made = await call.do(outgoing.create_outgoing, name, body, is_internal=await _is_internal(call, body.url))
    return await _new_outgoing(call, name, *made)


@route("PATCH", _OUT + "/{webhook}")
async def update_outgoing_webhook(call: ApiCall, name: str, webhook: str, body: OutgoingChanges) -> OutgoingView:
    """Changes, pauses or resumes an outgoing webhook."""
    old = await call.read_in(name, webhooks.webhook, OutgoingWebhook, webhook)
    url = outgoing.changed_outgoing(call.server.actions.vault, old, body.edit.changes).url
    internal = None if body.root.get("url") is None else await _is_internal(call, url)
    changed = await call.do(edits.edit_outgoing, name, webhook, body.edit, is_internal=internal)
    return await call.read_in(name, webhooks.outgoing_view, changed)


@route("DELETE", _OUT + "/{webhook}")
async def delete_outgoing_webhook(call: ApiCall, name: str, webhook: str) -> None:
    """Deletes an outgoing webhook and its pending deliveries."""
    await call.do(automation.remove, name, OutgoingWebhook, webhook)


@route("POST", _OUT + "/{webhook}/secret")
async def replace_outgoing_secret(call: ApiCall, name: str, webhook: str) -> NewOutgoingView:
    """Gives an outgoing webhook a new secret, which signs every delivery attempt from now on."""
    return await _new_outgoing(call, name, *await call.do(outgoing.replace_outgoing_secret, name, webhook))


@route("POST", _OUT + "/{webhook}/test")
async def test_outgoing_webhook(call: ApiCall, name: str, webhook: str) -> DeliveryView:
    """Sends one test delivery to an outgoing webhook, without retries, and returns its result."""
    attempt = await call.do(outgoing.begin_test, name, webhook, public_url(call.request))
    return webhooks.delivery_view(await send(call.server.actions, call.server.settings, attempt))


@route("GET", _OUT + "/{webhook}/deliveries")
async def list_deliveries(call: ApiCall, name: str, webhook: str, query: Paging) -> Page[DeliveryView]:
    """Lists an outgoing webhook's pending deliveries and its most recent finished ones."""
    return await call.read_in(name, webhooks.deliveries_after, webhook, query.after, query.limit)


async def _is_internal(call: ApiCall, url: str) -> bool:
    try:
        return await is_internal(url, call.server.settings, call.caller)
    except Refusal as refusal:
        raise Invalid.at("url", str(refusal)) from None


async def _new_incoming(call: ApiCall, channel: str, webhook: IncomingWebhook, secret: str) -> NewIncomingView:
    view = await call.read_in(channel, webhooks.incoming_view, webhook)
    return NewIncomingView(**dict(view), secret=secret, url=incoming_url(public_url(call.request), secret))


async def _new_outgoing(call: ApiCall, channel: str, webhook: OutgoingWebhook, secret: str) -> NewOutgoingView:
    return NewOutgoingView(**dict(await call.read_in(channel, webhooks.outgoing_view, webhook)), secret=secret)


async def post_to_webhook(request: Request) -> Response:
    """Posts to an incoming webhook's channel: up to 5 MiB of text, any JSON, a forge's event, or a Slack message."""
    actions, concurrency_limits = server_of(request).actions, server_of(request).concurrency_limits
    secret = request.path_params.get("secret") or bearer_token(request) or request.headers.get("X-Gitlab-Token", "")
    async with concurrency_limits.turn(secret := secret.strip(), "authenticating"):
        webhook = await actions.database.read(webhook_with, secret)
    try:
        # This also bounds how many bodies one sender can have in memory.
        async with concurrency_limits.turn(secret, "writing"):
            answer = await _receive(request, webhook, secret)
    except TooFast as refusal:
        response = await answer_with_problem(request, refusal)
        response.headers["Retry-After"] = str(refusal.wait_s)
        return response
    # Not 201, which programs that were written for Slack take for a failure.
    return Response(answer.model_dump_json(), 200, {"Cache-Control": "no-store"}, "application/json")


async def _receive(request: Request, webhook: IncomingWebhook, secret: str) -> Received:
    actions, concurrency_limits = server_of(request).actions, server_of(request).concurrency_limits
    key, body = _key(request), await read_body(request, limits.WEBHOOK_BYTES, _TOO_LARGE)
    async with concurrency_limits.turn(secret, "heavy"):
        if webhook.sealed_signing_secret:
            signing_secret = actions.vault.unseal(webhook.sealed_signing_secret)
            await asyncio.to_thread(require_signature, signing_secret, request.headers, body)
        current = await actions.database.read(webhook_with, secret)
        is_repeat = await actions.database.read(earlier_post, current, None, key, actions.clock())
        # GitHub's ping quotes the webhook's address, which the channel's members must not learn.
        post = await asyncio.to_thread(read_post, body.replace(secret.encode(), b"SECRET"), request.headers)
        if is_repeat and (
            earlier := await actions.database.read(earlier_post, current, post.text, key, actions.clock())
        ):
            return earlier
        matched = await asyncio.to_thread(matches, current.when, post.data, post.event, wakes=bool(current.wakes))
        polled = polled_subjects(current.when, post.data, post.event)
        return await actions.do(receive, secret, post.text, key, post.file, matched=matched, polled=polled)


def _key(request: Request) -> str | None:
    key = next((value for name in KEY_HEADERS if (value := request.headers.get(name, "").strip('" '))), None)
    if key and len(key) > limits.WEBHOOK_KEY_CHARS:
        raise Invalid(f"an idempotency key holds at most {limits.WEBHOOK_KEY_CHARS} characters")
    return key


ROUTES = [Route(path, post_to_webhook, methods=["POST"]) for path in (WITH_HEADER, WITH_PATH)]
