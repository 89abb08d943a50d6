"""Finds the addresses of models in a coding agent's settings, whatever their format."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from orchestra.core.network.rules import DEFAULT_PORTS, Destination, Rule

# The names of the settings that hold a model's address. A variable such as PLAYWRIGHT_BASE_URL is not one of them.
_ANTHROPIC = r"ANTHROPIC_(?:[A-Z]+_)?BASE_URL|AWS_ENDPOINT_URL_BEDROCK(?:_RUNTIME)?"
_GOOGLE = r"GOOGLE_(?:GEMINI|VERTEX)_BASE_URL"
_OPENAI = r"OPENAI_(?:BASE_URL|API_BASE)|CODEX_OSS_BASE_URL|(?:openai_|chatgpt_)?base_url"
_OTHERS = (
    r"(?:AZURE_OPENAI|OLLAMA|OPENROUTER|LITELLM|LLM|MODEL)_(?:API_)?(?:BASE_URL|BASE|URL|ENDPOINT|HOST)"
    r"|baseURL|baseUrl|api_base|--(?:base-url|api-base|model-url)"
)
_NAMES = {"claude": _ANTHROPIC, "codex": _OPENAI, "gemini": _GOOGLE}
# What follows a name, in a variable, an argument, JSON or TOML.
_VALUE = r"""[\s"'=:\\]{1,8}(?P<url>https?://[^\s"'\\,}]{1,2000})"""
_COMMENT = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)


def model_addresses(settings: str, preset: str | None) -> list[Destination]:
    """Returns the host and port of each model address that a text sets for a preset, or for any other program."""
    names, found = _NAMES.get(preset or "", "|".join([*_NAMES.values(), _OTHERS])), []
    for setting in re.finditer(rf"(?<![\w-])(?:{names}){_VALUE}", _COMMENT.sub("", settings)):
        with suppress(ValueError):
            url = urlsplit(setting["url"])
            destination = Destination.parse(url.netloc.rpartition("@")[2], DEFAULT_PORTS[url.scheme])
            # This raises for a host such as 127.1, which no rule can name.
            Rule.parse(str(destination))
            found.append(destination)
    return list(dict.fromkeys(found))
