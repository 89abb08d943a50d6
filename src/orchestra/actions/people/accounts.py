"""Adds people, and issues and revokes tokens. A token is shown once, and only its hash is stored."""

import secrets
from datetime import timedelta
from typing import Literal

from orchestra.actions.audit import audit
from orchestra.actions.context import ActionContext
from orchestra.core.errors import Conflict, Invalid, NotFound
from orchestra.core.names import check_handle, tidy_handle
from orchestra.core.people.permissions import OPERATOR, Caller, require_admin
from orchestra.queries.access import digest
from orchestra.queries.directory import has_admin, human_named
from orchestra.queries.people.accounts import id_of, manageable_tokens
from orchestra.schemas.specs import HumanSpec
from orchestra.store.tables import Handle, Human, Token
from orchestra.store.tables.directory import TokenKind

LINK_LIFE = timedelta(days=7)
LOCAL_HOST = "local"
API_TOKENS = 100


def add_human(ctx: ActionContext, caller: Caller, spec: HumanSpec) -> tuple[Human, str]:
    """Adds a human, and returns them with the token of their one-time sign-in link."""
    require_admin(caller, "invite people")
    human = create_human(ctx, spec.handle, spec.name, admin=spec.admin, by=caller.handle)
    return human, issue(ctx, "link", human.handle, LINK_LIFE)


def create_human(ctx: ActionContext, handle: str, name: str, *, admin: bool, by: str) -> Human:
    claim_handle(ctx, handle, "human")
    audit(ctx, by, "person.added", subject=handle, admin=admin)
    return ctx.db.insert(Human, handle=handle, name=name, admin=admin, created_at=ctx.now)


def renew_link(ctx: ActionContext, caller: Caller, handle: str) -> str:
    """Returns the token of a new sign-in link for a human. Their earlier links stop working."""
    require_admin(caller, "make sign-in links")
    human = _enabled(ctx, handle)
    ctx.db.delete(Token, subject=human.handle, kind="link")
    audit(ctx, caller.handle, "link.created", subject=human.handle)
    return issue(ctx, "link", human.handle, LINK_LIFE)


def open_setup(ctx: ActionContext) -> str | None:
    """Returns the token of a link that creates the first admin, or None if there is one. Earlier links stop working."""
    ctx.lock_directory()
    ctx.db.delete(Token, subject="", kind="setup")
    return None if has_admin(ctx.db) else issue(ctx, "setup", "", LINK_LIFE)


def create_api_token(ctx: ActionContext, handle: str, *, label: str = "", by: str = OPERATOR.handle) -> str:
    holder = _enabled(ctx, handle).handle
    if by == holder and len(ctx.db.find(Token, subject=holder, kind="api")) >= API_TOKENS:
        raise Conflict(f"you may hold at most {API_TOKENS} API tokens; revoke one first")
    return _issue_lasting(ctx, "api", holder, label, by)


def create_host_token(ctx: ActionContext, name: str, *, label: str = "", by: str = OPERATOR.handle) -> str:
    try:
        return _issue_lasting(ctx, "host", check_handle(tidy_handle(name)), label, by)
    except ValueError as error:
        raise Invalid(f"a host's name is written as a handle is. {error}") from None


def revoke_token(ctx: ActionContext, caller: Caller, typed: str) -> None:
    """Revokes a token by its id. Locking the directory makes every socket and stream check its token again."""
    ctx.lock_directory()
    tokens = {id_of(token): token for token in manageable_tokens(ctx.db, caller, ctx.now)}
    if (token := tokens.get(typed.strip().lower())) is None:
        # What was typed is not repeated, since it may be the token itself.
        raise NotFound("there is no token with that id; the list of tokens has their ids")
    _revoke(ctx, caller, token)


def revoke_host_tokens(ctx: ActionContext, caller: Caller, typed: str) -> None:
    """Revokes all the tokens of a host name. The host that `serve` starts keeps its token, which is of another kind."""
    require_admin(caller, "revoke hosts' tokens")
    ctx.lock_directory()
    name = tidy_handle(typed)
    if name not in {token.subject for token in ctx.db.find(Token, kind="host")}:
        raise NotFound(f"there is no token for a host named {name[:70]!r}")
    for token in ctx.db.find(Token, subject=name, kind="host"):
        _revoke(ctx, caller, token)


def renew_local_host_token(ctx: ActionContext, host_id: str = "") -> str:
    """Returns a new token for the host that `serve` is about to start, and revokes its old ones.

    Only that host ever holds the token. Other nodes' local hosts keep theirs.
    """
    for token in ctx.db.find(Token, subject=LOCAL_HOST, kind="local-host"):
        if token.label in (host_id, "", None):
            ctx.db.delete(Token, digest=token.digest)
    return issue(ctx, "local-host", LOCAL_HOST, label=host_id)


def claim_handle(ctx: ActionContext, handle: str, kind: Literal["human", "agent"]) -> None:
    ctx.lock_directory()
    if taken := ctx.db.first(Handle, handle=handle):
        raise Conflict(f"the handle {handle!r} is taken by {'a human' if taken.kind == 'human' else 'an agent'}")
    ctx.db.insert(Handle, handle=handle, kind=kind)


def issue(ctx: ActionContext, kind: TokenKind, subject: str, life: timedelta | None = None, label: str = "") -> str:
    """Creates a token, stores its hash and returns its secret."""
    # The prefix lets secret scanners recognise a token, and keeps a leading dash from reading as a flag.
    secret = f"orc_{secrets.token_urlsafe(32)}"
    times = {"created_at": ctx.now, "expires_at": ctx.now + life if life else None}
    ctx.db.insert(Token, digest=digest(secret), kind=kind, subject=subject, label=label, **times)
    return secret


def _issue_lasting(ctx: ActionContext, kind: TokenKind, holder: str, label: str, by: str) -> str:
    secret = issue(ctx, kind, holder, label=label)
    audit(ctx, by, "token.created", subject=holder, kind=kind, id=id_of(ctx.db.one(Token, digest=digest(secret))))
    return secret


def _revoke(ctx: ActionContext, caller: Caller, token: Token) -> None:
    ctx.db.delete(Token, digest=token.digest)
    audit(ctx, caller.handle, "token.revoked", subject=token.subject, kind=token.kind, id=id_of(token))


def _enabled(ctx: ActionContext, handle: str) -> Human:
    ctx.lock_directory()
    if (human := human_named(ctx.db, handle)).disabled_at:
        raise Conflict(f"@{human.handle} is disabled; enable them first")
    return human
