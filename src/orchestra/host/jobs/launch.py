"""Starts a job's program with its generation's sandbox and environment."""

from pathlib import Path, PurePath

import websockets

from orchestra.host.generation_resources import GenerationResources
from orchestra.host.jobs import socket_client
from orchestra.host.proxy.program_connections import NetworkUse
from orchestra.host.sandbox.launch import Bind, CannotStart
from orchestra.host.sandbox.process import Process
from orchestra.host.sandbox.program_files import PYTHON
from orchestra.host.tools.shell import shell_program
from orchestra.protocol.jobs import JobOrder

# The variable that holds the job's key, by which a later run of the host recognises the job's processes.
MARK = "ORCHESTRA_JOB"


async def start(order: JobOrder, resources: GenerationResources) -> Process:
    env, use = {MARK: order.key}, NetworkUse(job=order.id)
    if order.command is not None:
        return await resources.spawn_as_shell(shell_program(), [order.command], use, env=env)
    if order.url is None:
        raise CannotStart("it has neither a command nor an address")
    binds = [
        Bind(Path(socket_client.__file__), "/run/orchestra/lib/socket_client.py"),
        Bind(Path(websockets.__file__).parent, "/run/orchestra/lib/websockets"),
    ]
    client, library = (resources.sandbox.inside(bind.source, bind.target) for bind in binds)
    # -I keeps the workspace and its variables off the module path.
    command = [str(PYTHON), "-I", "-S", "-X", "utf8"]
    operands = [client, str(PurePath(library).parent), order.url]
    return await resources.spawn_as_shell(command, operands, use, env=env, binds=binds)
