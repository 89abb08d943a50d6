"""The `orchestra` command. Each subcommand imports what it needs when it runs, so `--help` stays quick."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestra.core.errors import Invalid, Refusal
from orchestra.protocol import DEFAULT_PORT

_DATA_HELP = "The data folder. Default: ORCHESTRA_DATA, else one in your home folder."


def _given_or_inherited(context: typer.Context, data: Path | None) -> Path | None:
    """Lets `--data` come before the subcommand as well as after it."""
    return data or context.obj


Data = Annotated[Path | None, typer.Option(metavar="DIR", help=_DATA_HELP, callback=_given_or_inherited)]

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
user = typer.Typer(no_args_is_help=True, help="Add and disable people, and make their sign-in links.")
token = typer.Typer(no_args_is_help=True, help="Make, list and revoke tokens for the API and for hosts.")
crew = typer.Typer(no_args_is_help=True, help="Write the installation as a crew file.")
key = typer.Typer(no_args_is_help=True, help="Recover from the loss of the secret key.")
app.add_typer(user, name="user")
app.add_typer(token, name="token")
app.add_typer(crew, name="crew")
app.add_typer(key, name="key")


@app.callback()
def orchestra(context: typer.Context, data: Data = None) -> None:
    """Teams chat with crews of AI agents."""
    context.obj = data


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = DEFAULT_PORT,
    bind: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    no_host: Annotated[bool, typer.Option("--no-host", help="Do not start the local host.")] = False,
    data: Data = None,
) -> None:
    """Run the server, and a host for its agents."""
    # Start-up leaves almost no garbage, so collection stays off until the server is running.
    gc.disable()
    from orchestra.cli.serve import run_server

    run_server(data, bind, port, with_host=not no_host)


@app.command()
def host(
    server: Annotated[str, typer.Option(metavar="URL", help="The server to dial.")],
    data: Data = None,
    supervised: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run agents for a server, with the token in ORCHESTRA_HOST_TOKEN."""
    from orchestra.cli.host import run_host

    run_host(data, server, supervised=supervised)


@app.command()
def login(
    agent: str,
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Run this instead.")] = None,
    preset: Annotated[
        str | None, typer.Option(help="Its program, for a fallback or on a host that has yet to run the agent.")
    ] = None,
    data: Data = None,
) -> None:
    """On a host: run a coding agent's own sign-in, into that agent's lasting home."""
    from orchestra.cli.login import sign_in

    raise typer.Exit(sign_in(data, agent, preset, command or []))


@user.command("add")
def add_user(
    handle: str,
    is_admin: Annotated[bool, typer.Option("--admin", help="Make them an admin.")] = False,
    name: Annotated[str, typer.Option(help="Their full name.")] = "",
    data: Data = None,
) -> None:
    """Add a human, and print their one-time sign-in link."""
    from orchestra.cli import admin

    print(admin.add_user(data, handle, name, admin=is_admin))


@user.command("link")
def link_user(handle: str, data: Data = None) -> None:
    """Print a new sign-in link, for a forgotten password."""
    from orchestra.cli import admin

    print(admin.link_user(data, handle))


@user.command("admin")
def set_admin(
    handle: str,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the role away instead.")] = False,
    data: Data = None,
) -> None:
    """Make someone an admin."""
    from orchestra.cli import admin

    print(admin.set_admin(data, handle, admin=not revoke))


@user.command("disable")
def disable_user(
    handle: str,
    heir: Annotated[str | None, typer.Option(metavar="HANDLE", help="Gets their channels. Default: an admin.")] = None,
    data: Data = None,
) -> None:
    """Revoke all someone's access, and hand their channels over."""
    from orchestra.cli import admin

    print(admin.disable_user(data, handle, heir))


@user.command("enable")
def enable_user(handle: str, data: Data = None) -> None:
    """Let someone who was disabled sign in again."""
    from orchestra.cli import admin

    print(admin.enable_user(data, handle))


@token.command("list")
def list_tokens(
    holder: Annotated[str, typer.Argument(help="A human's handle or a host's name. Default: all.")] = "",
    data: Data = None,
) -> None:
    """List tokens, sessions and sign-in links, each with its id."""
    from orchestra.cli import admin

    for line in admin.list_tokens(data, holder):
        print(line)


@token.command("revoke")
def revoke_token(token_id: Annotated[str, typer.Argument(metavar="ID")], data: Data = None) -> None:
    """Revoke one, and end the connections that use it."""
    from orchestra.cli import admin

    admin.revoke_token(data, token_id)


@token.command("create")
def create_token(
    handle: Annotated[str | None, typer.Argument(help="The human that the token acts as.")] = None,
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Make it for a host instead.")] = None,
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    data: Data = None,
) -> None:
    """Print a new token."""
    from orchestra.cli import admin

    if handle is not None and host is None:
        print(admin.create_api_token(data, handle, label))
    elif host is not None and handle is None:
        print(admin.create_host_token(data, host, label))
    else:
        raise Invalid("give either a human's HANDLE or --host NAME")


@app.command()
def apply(
    file: Path,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print each field that would change.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite what was changed or deleted elsewhere.")] = False,
    data: Data = None,
) -> None:
    """Create or update the agents and channels of a crew file. What was changed elsewhere is named and kept."""
    from orchestra.cli import admin

    print("\n".join(admin.apply(data, file, force=force, dry_run=dry_run)))


@crew.command("export")
def export_crew(data: Data = None) -> None:
    """Print the projects, agents and channels as a crew file, with no secret in it."""
    from orchestra.cli import admin

    # TOML is UTF-8, whatever the locale.
    sys.stdout.buffer.write(admin.export_crew(data).encode())


@app.command()
def send(
    channel: str,
    text: str,
    wait: Annotated[bool, typer.Option("--wait", help="Print the replies until the work ends.")] = False,
    thread: Annotated[bool, typer.Option("--thread", help="Open a thread on the message.")] = False,
    attach: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Attach a file. Repeat for more.")] = None,
) -> None:
    """Post a message, through ORCHESTRA_URL and with ORCHESTRA_TOKEN."""
    from orchestra.cli.send import send_message

    raise typer.Exit(0 if send_message(channel, text, wait=wait, in_new_thread=thread, files=attach or ()) else 1)


@app.command()
def export(
    channel: str,
    format: Annotated[str | None, typer.Option(help="jsonl, md, csv or html. Default: as FILE ends, or jsonl.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: print it.")] = None,
) -> None:
    """Save a channel's or a thread's transcript, through ORCHESTRA_URL and with ORCHESTRA_TOKEN."""
    from orchestra.cli.export import export_channel

    export_channel(channel, format, output)


@app.command()
def check(data: Data = None) -> None:
    """Verify the promises in the database, even while a server runs. Exits with 1 on a breach."""
    from orchestra.cli.check import check as run_check

    raise typer.Exit(run_check(data))


@app.command()
def backup(
    file: Annotated[str, typer.Argument(help="Such as orchestra.tar.gz, or - for standard output.")], data: Data = None
) -> None:
    """Save a consistent copy of the installation, whether or not a server is running."""
    from orchestra.backups.create import back_up
    from orchestra.settings import load_settings

    # Check the string: a `Path` drops the trailing slash, and a mistyped folder would become a file.
    if file.endswith("/"):
        raise Invalid(f"cannot back up to {file}: name a file, such as {file}orchestra.tar.gz")
    print(*back_up(load_settings(data), Path(file)), sep="\n", file=sys.stderr)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup, a copy of a data folder, or - for standard input.")],
    data: Data = None,
) -> None:
    """Put the installation back to a backup. What is there now is set aside."""
    from orchestra.backups.restore import restore as run_restore
    from orchestra.settings import load_settings

    print(*run_restore(load_settings(data), file), sep="\n")


@key.command("reset")
def reset_key(data: Data = None) -> None:
    """Go on with a new secret key when the old one is gone for good, and list the credentials to enter again."""
    from orchestra.backups import keys
    from orchestra.settings import load_settings

    print(*keys.reset_key(load_settings(data)), sep="\n")


@app.command()
def copy_to_postgres(data: Data = None) -> None:
    """Copy the data folder's SQLite database into the empty one at ORCHESTRA_DATABASE_URL."""
    from orchestra.backups import to_postgres
    from orchestra.settings import load_settings

    print(*to_postgres.copy_to_postgres(load_settings(data)), sep="\n")


@app.command()
def doctor(data: Data = None) -> None:
    """List what a host on this machine can run, and how to get the rest."""
    from orchestra.cli.doctor import examine

    raise typer.Exit(0 if examine(data) else 1)


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def agent(context: typer.Context) -> None:
    """For agents, in their workspace: list and call their tools."""
    from orchestra.host.tools import agent_command

    raise typer.Exit(agent_command.main(context.args))


def main() -> None:
    # At the default threshold of 700, a fifth of start-up goes to garbage collection among freshly imported modules.
    gc.set_threshold(20_000)
    try:
        app(prog_name="orchestra")
    except Refusal as refusal:
        sys.exit(f"orchestra: {refusal}")
