"""Finds the addresses of models in a coding agent's settings, whatever their format."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from orchestra.core.network.rules import Destination, Rule

# A setting with one of these names and a URL as its value, as a variable, an argument, JSON or TOML.
_SETTING = re.compile(
    r"""(?:base[_-]?url|api[_-]?(?:base|url)|model[_-]?(?:url|endpoint)|openai_endpoint|endpoint_url\w{0,30}|ollama_host)
    [\s"'=:\\]{1,8}(?P<url>https?://[^\s"'\\,}]{1,2000})""",
    re.IGNORECASE | re.VERBOSE,
)
_COMMENT = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)
_PORTS = {"http": 80, "https": 443}


def model_addresses(settings: str) -> list[Destination]:
    """Returns the host and port of each model address that a text sets."""
    found = []
    for setting in _SETTING.finditer(_COMMENT.sub("", settings)):
        with suppress(ValueError):
            url = urlsplit(setting["url"])
            destination = Destination.parse(url.netloc.rpartition("@")[2], _PORTS[url.scheme])
            # This raises for a host such as 127.1, which no rule can name.
            Rule.parse(str(destination))
            found.append(destination)
    return list(dict.fromkeys(found))
