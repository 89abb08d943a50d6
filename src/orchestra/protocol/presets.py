"""The coding agents that Orchestra knows by name: their programs, and how to install each."""

from dataclasses import dataclass

from orchestra.protocol.runners import Preset


@dataclass(frozen=True)
class Product:
    program: str
    arguments: tuple[str, ...]
    # Pinned, because on an older Node an unpinned install silently takes a far older release.
    package: str

    @property
    def install(self) -> str:
        return f"npm install -g {self.package}"


PRESETS: dict[Preset, Product] = {
    "claude": Product("claude-agent-acp", (), "@agentclientprotocol/claude-agent-acp@0.101.0"),
    "codex": Product("codex-acp", (), "@agentclientprotocol/codex-acp@2.13.0"),
    "gemini": Product("gemini", ("--acp",), "@google/gemini-cli@0.72.0"),
    "opencode": Product("opencode", ("acp",), "opencode-ai@1.19.5"),
}
