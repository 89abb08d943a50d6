"""The coding agents that Orchestra knows by name: their programs, and how to install and sign in to each."""

from dataclasses import dataclass

from orchestra.host.sandbox.installations import find_program
from orchestra.protocol.runners import PRESET_NAMES, AcpRunner, Preset


@dataclass(frozen=True)
class Product:
    program: str
    arguments: tuple[str, ...]
    # Pinned, because on an older Node an unpinned install silently takes a far older release.
    package: str
    # The arguments with which the same program runs the vendor's sign-in.
    sign_in: tuple[str, ...]

    @property
    def install(self) -> str:
        return f"npm install -g {self.package}"


PRESETS: dict[Preset, Product] = {
    "claude": Product(
        "claude-agent-acp", (), "@agentclientprotocol/claude-agent-acp@0.101.0", ("--cli", "auth", "login")
    ),
    "codex": Product("codex-acp", (), "@agentclientprotocol/codex-acp@2.13.0", ("cli", "login")),
    # It has no command for signing in: its own screen asks when it starts.
    "gemini": Product("gemini", ("--acp",), "@google/gemini-cli@0.72.0", ()),
    "opencode": Product("opencode", ("acp",), "opencode-ai@1.19.5", ("auth", "login")),
}


def found_presets() -> list[str]:
    """Those whose program this host has."""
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
