"""Commands that work on the database itself, whether or not a server is running."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from orchestra.actions.context import Actions
from orchestra.actions.crew_files import DryRun, ProjectPlan, apply_crew_file, plan_projects, prefix_refusals
from orchestra.actions.people import accounts, admin_status
from orchestra.actions.webhooks.crew_files import WebhookAddresses
from orchestra.api.server import sign_in_link
from orchestra.core.errors import Invalid, Refusal
from orchestra.core.names import tidy_handle
from orchestra.core.people.permissions import OPERATOR
from orchestra.git.check_remote import check_remote
from orchestra.orchestrator.loops.schedules_and_webhooks import is_internal
from orchestra.orchestrator.price_lookup import look_up_prices
from orchestra.protocol import DEFAULT_URL
from orchestra.queries.crew_files.current_settings import installation_settings, new_outgoing_urls
from orchestra.queries.people.accounts import tokens_of
from orchestra.queries.spending.blind_spots import models_to_look_up
from orchestra.schemas.crew_file import CrewFile, read_crew_file
from orchestra.schemas.people import Disabling, NewToken
from orchestra.schemas.specs import HumanSpec
from orchestra.schemas.validation_errors import validated
from orchestra.settings import load_settings
from orchestra.store.tables import Installation
from orchestra.text.crew_files import write_crew_file


def add_user(data: Path | None, handle: str, name: str, *, admin: bool) -> str:
    spec = validated(HumanSpec, {"handle": tidy_handle(handle), "name": name, "admin": admin})
    with _opened(data) as actions:
        return _link(data, actions, actions.run_from_command(accounts.add_human, OPERATOR, spec)[1])


def link_user(data: Path | None, handle: str) -> str:
    with _opened(data) as actions:
        return _link(data, actions, actions.run_from_command(accounts.renew_link, OPERATOR, handle))


def set_admin(data: Path | None, handle: str, *, admin: bool) -> str:
    with _opened(data) as actions:
        human = actions.run_from_command(admin_status.set_admin, OPERATOR, handle, admin=admin)
    return f"@{human.handle} is {'an' if admin else 'not an'} admin."


def disable_user(data: Path | None, handle: str, heir: str | None) -> str:
    heir = validated(Disabling, {"heir": heir}).heir
    with _opened(data) as actions:
        return f"@{actions.run_from_command(admin_status.disable, OPERATOR, handle, heir).handle} is disabled."


def enable_user(data: Path | None, handle: str) -> str:
    with _opened(data) as actions:
        return f"@{actions.run_from_command(admin_status.enable, OPERATOR, handle).handle} can sign in."


def create_api_token(data: Path | None, handle: str, label: str) -> str:
    with _opened(data) as actions:
        return actions.run_from_command(accounts.create_api_token, handle, label=_valid_label(label))


def create_host_token(data: Path | None, name: str, label: str) -> str:
    with _opened(data) as actions:
        return actions.run_from_command(accounts.create_host_token, name, label=_valid_label(label))


def list_tokens(data: Path | None, holder: str) -> list[str]:
    with _opened(data) as actions:
        found = actions.database.read_now(tokens_of, OPERATOR, tidy_handle(holder), actions.clock())
    width = max((len(token.holder) for token in found), default=0)
    # A label is someone's text, and must not drive the terminal.
    labels = ("".join(filter(str.isprintable, token.label)) for token in found)
    return [
        f"{token.id}  {token.kind:7}  {token.holder:{width}}  {token.created_at:%Y-%m-%d}  {label}".rstrip()
        for token, label in zip(found, labels, strict=True)
    ]


def revoke_token(data: Path | None, token_id: str) -> None:
    with _opened(data) as actions:
        actions.run_from_command(accounts.revoke_token, OPERATOR, token_id)


def apply(data: Path | None, file: Path, *, force: bool = False, dry_run: bool = False) -> list[str]:
    try:
        saved = file.read_bytes()
    except OSError as error:
        raise Invalid(f"cannot read {file}: {error.strerror}") from None
    with _opened(data) as actions:
        try:
            crew = read_crew_file(saved, file.parent, os.environ)
            planned = actions.database.read_now(plan_projects, actions.vault, crew, force=force)
            plans = [_checked(plan) for plan in planned]
            unchecked = [plan.spec for plan in plans if plan.check and plan.spec.check_on]
            notes = [f"project {spec.name}: not checked, since only {spec.check_on} reaches it" for spec in unchecked]
            prices = look_up_prices(actions.database.read_now(models_to_look_up, crew))
            addresses = _webhook_addresses(data, actions, crew)
            lines = actions.run_from_command(
                apply_crew_file, crew, plans, force=force, dry_run=dry_run, has_price=prices, addresses=addresses
            )
            return lines + notes
        except DryRun as run:
            return [*run.lines, *notes, "This was a dry run, so nothing was applied."]
        except Refusal as refusal:
            raise Invalid(f"{file}: {refusal}\nNothing was applied.") from None


def export_crew(data: Path | None) -> str:
    with _opened(data) as actions:
        sections = actions.database.read_now(installation_settings, actions.vault)
    if not any(sections.values()):
        raise Invalid("there is no agent, channel or project to export. Is --data or ORCHESTRA_DATA the right folder?")
    return write_crew_file(sections)


def _valid_label(label: str) -> str:
    return validated(NewToken, {"label": label}).label


def _checked(plan: ProjectPlan) -> ProjectPlan:
    with prefix_refusals(f"projects.{plan.spec.name}"):
        if plan.spec.check_on and plan.spec.base is None:
            raise Invalid.at("base", "is required with check_on, because a command cannot ask that host")
        if plan.check is None or plan.spec.check_on:
            return plan
        if (verdict := asyncio.run(check_remote(plan.check))).fault:
            raise Invalid.at(verdict.field, verdict.fault)
        return replace(
            plan, spec=plan.spec.model_copy(update={"base": verdict.base}), detected_api=verdict.detected_api
        )


def _webhook_addresses(data: Path | None, actions: Actions, crew: CrewFile) -> WebhookAddresses:
    internal = set()
    for place, url in actions.database.read_now(new_outgoing_urls, actions.vault, crew).items():
        with prefix_refusals(place):
            if asyncio.run(is_internal(url, load_settings(data), OPERATOR)):
                internal.add(url)
    return WebhookAddresses(_server_url(data, actions), internal)


@contextmanager
def _opened(data: Path | None) -> Iterator[Actions]:
    actions = Actions.open(load_settings(data))
    with closing(actions.database):
        yield actions


def _link(data: Path | None, actions: Actions, token: str) -> str:
    return sign_in_link(_server_url(data, actions), token)


def _server_url(data: Path | None, actions: Actions) -> str:
    last_served = actions.database.read_now(lambda db: db.one(Installation, id=1).url)
    return load_settings(data).public_url or last_served or DEFAULT_URL
