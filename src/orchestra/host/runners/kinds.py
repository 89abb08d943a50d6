"""The runner for each kind of settings."""

from typing import assert_never

from orchestra.host.runners.acp.lazy import LazyCodingAgent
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
            return LazyCodingAgent(order, order.runner, bench)
        case ScriptRunner():
            return Script(order.runner)
        case _:
            assert_never(order.runner)
