"""The coding agents that Orchestra knows by name: their programs, and how to install and sign in to each."""

from dataclasses import dataclass

from orchestra.protocol.runners import Preset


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
        "claude-agent-acp", (), "@agentclientprotocol/claude-agent-acp@0.117.1", ("--cli", "auth", "login")
    ),
    # From 2.14 it needs Node 22.15, and Debian ships Node 20.
    "codex": Product("codex-acp", (), "@agentclientprotocol/codex-acp@2.13.0", ("cli", "login")),
    # It has no command for signing in: its own screen asks when it starts.
    "gemini": Product("gemini", ("--acp",), "@google/gemini-cli@0.72.0", ()),
    "opencode": Product("opencode", ("acp",), "opencode-ai@1.19.5", ("auth", "login")),
}
