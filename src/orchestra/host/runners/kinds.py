"""The runner for each kind of settings."""

from typing import assert_never

from orchestra.host.runners.interface import Runner
from orchestra.host.runners.model.loop import ModelLoop
from orchestra.host.runners.script import Script
from orchestra.host.workbench import Workbench
from orchestra.protocol.messages import StartGeneration
from orchestra.protocol.runners import AcpRunner, ModelRunner, ScriptRunner


def runner_for(order: StartGeneration, bench: Workbench) -> Runner:
    match order.runner:
        case ModelRunner():
            return ModelLoop(order.runner, order.preamble, bench)
        case AcpRunner():
            # The protocol's library costs a second and tens of megabytes, which a host of model agents is spared.
            from orchestra.host.runners.acp.runner import CodingAgent

            return CodingAgent(order, order.runner, bench)
        case ScriptRunner():
            return Script(order.runner)
        case _:
            assert_never(order.runner)
