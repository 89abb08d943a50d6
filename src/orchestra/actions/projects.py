"""Registers, changes and deletes projects.

Checking a remote is too slow for a transaction, so callers check it first.
"""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from orchestra.actions.agents.secret_values import seal_secret_values
from orchestra.actions.agents.settings import merged, require_humans
from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import lock_active_threads, lock_channel, with_active_threads
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.generations import retire_all
from orchestra.core.errors import Conflict, Invalid
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.core.projects.forges import forge_of, needs_detection, stated_api, usual_places
from orchestra.core.projects.remotes import server_of
from orchestra.protocol.projects import RemoteCheck
from orchestra.protocol.remotes import Remote
from orchestra.queries.channels.ancestors import home_id_in_sql
from orchestra.queries.projects import channels_with, project_fields, project_named, threads_with_workspaces
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import (
    Channel,
    Checkout,
    LabelledIssue,
    MergeCursor,
    Project,
    PullRequestWatch,
    Workspace,
    table_of,
)
from orchestra.store.vault import Vault

_CHECKOUTS, _ISSUES = table_of(Checkout), table_of(LabelledIssue)
_REMOTE_FIELDS = ("source", "base", "forge", "forge_api", "github_api")


def changed_spec(vault: Vault, old: Project, changes: Mapping[str, Any]) -> ProjectSpec:
    """Returns a project's validated spec with `changes` applied.

    The stored credential is kept. A change that would send it to another server is refused.
    """
    spec = validated(ProjectSpec, merged(project_fields(old), changes))
    if spec.name != old.name:
        raise Invalid.at("name", "cannot be changed")
    if "credential" in changes or old.sealed_credential is None:
        return spec
    if (server_of(spec.source), stated_api(spec)) != (server_of(old.source), stated_api(old)):
        cause = "the address has changed, so give it again or remove it"
        raise Invalid.at("credential", cause, for_programs=" with null")
    return spec.model_copy(update={"credential": vault.unseal(old.sealed_credential)})


def remote_to_check(vault: Vault, spec: ProjectSpec, old: Project | None) -> RemoteCheck | None:
    """Returns the remote to check before a project is saved, or None if nothing about the remote has changed.

    Removing a credential needs no check: it may have leaked, so removing it must always be possible.
    """
    if old:
        credential = spec.credential and vault.reseal(spec.credential, old.sealed_credential)
        is_known = not credential or credential == old.sealed_credential
        if is_known and all(getattr(spec, name) == getattr(old, name) for name in _REMOTE_FIELDS):
            return None
    remote = Remote(source=spec.source, base=spec.base, credential=spec.credential)
    return RemoteCheck(
        remote=remote.on(forge_of(spec, _still_detected(spec, old))),
        is_new=old is None or (spec.source, spec.base or old.base) != (old.source, old.base),
        detects_forge=needs_detection(spec),
    )


def save_project(
    ctx: ActionContext, caller: Caller, spec: ProjectSpec, old: Project | None, detected_api: str | None = None
) -> Project:
    """Creates or updates a project whose remote has been checked.

    `old` is the project as it was when the check began, and `spec` has the base branch that the check found.
    `detected_api` is the forge that it found, if any.
    """
    require_admin(caller, "change projects")
    ctx.lock_directory()
    if ctx.db.first(Project, name=spec.name) != old:
        if old is None:
            raise Conflict(f"there is already a project named {spec.name!r}")
        raise Conflict(f"the project {spec.name!r} has just been changed")
    require_humans(ctx, "users", spec.users or ())
    columns = spec.model_dump(exclude={"credential"})
    columns |= seal_secret_values(ctx.vault, {"env": spec.env}, {"env": old.env} if old else {}, "")
    columns["detected_api"] = _at_origin(detected_api, spec) or _still_detected(spec, old)
    stored = old.sealed_credential if old else None
    columns["sealed_credential"] = spec.credential and ctx.vault.reseal(spec.credential, stored)
    if old is None:
        audit(ctx, caller.handle, "project.created", subject=spec.name)
        return ctx.db.insert(Project, **columns, created_at=ctx.now)
    project = ctx.db.update(old, **columns)
    if changed := [name.removeprefix("sealed_") for name in columns if columns[name] != getattr(old, name)]:
        audit(ctx, caller.handle, "project.changed", subject=project.name, changed=changed)
    if project.source != old.source:
        _forget_publications(ctx, project.name)
    if set(changed) & {*_REMOTE_FIELDS, "credential", "detected_api"}:
        ctx.db.delete(MergeCursor, project=project.name)
    if any(getattr(project, name) != getattr(old, name) for name in columns.keys() - {"users", "check_on"}):
        for channel in channels_with(ctx.db, project.name):
            _restart_runners(ctx, channel, is_moved=project.source != old.source)
    if project.source != old.source:
        # The channels are locked by now. The rows stay, since a repository that was only renamed has the same issues.
        ctx.db.connection.execute(_ISSUES.update().filter_by(project=project.name).values(updated_at=""))
    return project


def delete_project(ctx: ActionContext, caller: Caller, name: str) -> None:
    """Deletes a project, and removes it from closed channels. Nothing is deleted on a host or on the remote."""
    require_admin(caller, "delete projects")
    ctx.lock_directory()
    project = project_named(ctx.db, name)
    channels = channels_with(ctx.db, project.name)
    busy = [each for each in channels if each.status == "open" or ctx.db.first(Workspace, channel_id=each.id)]
    if busy := busy or [thread for each in channels for thread in threads_with_workspaces(ctx.db, each.id)]:
        names = ", ".join(f"#{channel.name}" for channel in busy[:10])
        raise Conflict(f"it is in use in {names}. Take it out there, or close the channel and free its workspace")
    for channel in channels:
        with lock_channel(ctx, channel.id) as locked:
            locked.db.update(locked.channel, projects=[other for other in channel.projects if other != project.name])
    for table in (Checkout, MergeCursor, PullRequestWatch, LabelledIssue):
        ctx.db.delete(table, project=project.name)
    ctx.db.delete(Project, name=project.name)
    audit(ctx, caller.handle, "project.deleted", subject=project.name)


def _at_origin(detected_api: str | None, spec: ProjectSpec) -> str | None:
    """Drops an address that detection cannot have found. A host may have reported it, and it will get the token."""
    return detected_api if detected_api in [place.url for place in usual_places(spec.source)] else None


def _still_detected(spec: ProjectSpec, old: Project | None) -> str | None:
    """Returns the forge that was detected before, if it fits `source`, so that a check that misses it loses nothing."""
    return _at_origin(old.detected_api, spec) if old else None


def _forget_publications(ctx: ActionContext, project: str) -> None:
    """Clears what every channel and thread has published to a project, under their locks."""
    homes = sa.select(home_id_in_sql(_CHECKOUTS.c.channel_id)).select_from(_CHECKOUTS).filter_by(project=project)
    with_active_threads(ctx, ctx.db.connection.scalars(homes).all())
    cleared = dict.fromkeys(["published", "pull_request", "merge", "merging_pull_request"])
    ctx.db.connection.execute(_CHECKOUTS.update().filter_by(project=project).values(cleared))
    ctx.db.delete(PullRequestWatch, project=project)


def _restart_runners(ctx: ActionContext, channel: Channel, *, is_moved: bool) -> None:
    """Restarts the runners of a channel and its threads, so that they get a project's new settings."""
    with lock_channel(ctx, channel.id) as parent, lock_active_threads(parent) as threads:
        for locked in (parent, *threads):
            retire_all(locked, "a project's settings changed")
    for each in (channel, *threads_with_workspaces(ctx.db, channel.id)) if is_moved else ():
        with lock_channel(ctx, each.id) as locked:
            if locked.db.first(Workspace, channel_id=locked.id):
                locked.note(
                    "A project's address has changed. The clone here is kept, and has yet to publish to the new one."
                )
