"""Finds the coding agents that Orchestra knows by name, and builds their command lines."""

from orchestra.host.sandbox.program_files import find_program
from orchestra.protocol.runners import PRESET_NAMES, PRESETS, AcpRunner, Preset


def found_presets() -> list[str]:
    """Returns the presets whose programs are installed on this host."""
    return [preset for preset in PRESET_NAMES if find_program(PRESETS[preset].program)]


def acp_command(runner: AcpRunner) -> list[str]:
    if runner.preset is None:
        return list(runner.command or ())
    product = PRESETS[runner.preset]
    command = runner.command or [product.program]
    return [*command, *(word for word in product.arguments if word not in command[1:])]


def sign_in_command(preset: Preset, command: list[str] | None) -> list[str]:
    product = PRESETS[preset]
    program, *arguments = command or [product.program]
    return [program, *(word for word in arguments if word not in product.arguments), *product.sign_in]
