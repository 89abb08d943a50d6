"""The adaptations that each known coding agent needs, one module for each program."""

from orchestra.host.runners.acp.dialects.claude import Claude
from orchestra.host.runners.acp.dialects.codex import Codex
from orchestra.host.runners.acp.dialects.gemini import Gemini
from orchestra.host.runners.acp.dialects.opencode import OpenCode
from orchestra.host.runners.acp.dialects.plain import Dialect
from orchestra.protocol.runners import Preset

DIALECTS: dict[Preset | None, Dialect] = {
    None: Dialect(),
    "claude": Claude(),
    "codex": Codex(),
    "gemini": Gemini(),
    "opencode": OpenCode(),
}
