"""The `orchestra host` command, which runs a host for a server."""

import os
from pathlib import Path

from orchestra.cli.logs import log_to_stderr
from orchestra.cli.open_files import allow_more_sockets
from orchestra.core.errors import Invalid
from orchestra.host.program import run
from orchestra.settings import load_settings


def run_host(data: Path | None, server_url: str, *, supervised: bool) -> None:
    # Remove the token from the environment, so that no program that the host runs can find it there.
    token = os.environ.pop("ORCHESTRA_HOST_TOKEN", "").strip()
    if not token:
        raise Invalid("set ORCHESTRA_HOST_TOKEN; on the server, `orchestra token create --host NAME` makes a token")
    settings = load_settings(data)
    log_to_stderr("host", settings)
    allow_more_sockets()
    run(
        settings.data,
        server_url,
        token,
        supervised=supervised,
        drain_s=settings.drain_timeout,
        coding_places=settings.coding_places,
    )
