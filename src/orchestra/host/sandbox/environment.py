"""Builds the environment variables that a program starts with."""

import os
from collections.abc import Mapping, Sequence

from orchestra.host.sandbox import bubblewrap
from orchestra.protocol.programs import Program

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
PROXIES = (*_PROXIES, *(name.upper() for name in _PROXIES))
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def from_host(names: Sequence[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def configured(program: Program) -> dict[str, str]:
    """Returns the variables that a program's settings give it through `pass_env` and `env`."""
    return from_host(program.pass_env) | {name: value for name, value in program.env.items() if value is not None}


def complete(
    given: Mapping[str, str], home: str, first_on_path: Sequence[str], *, terminal: bool, has_hosts_network: bool
) -> dict[str, str]:
    """Returns a program's whole environment: defaults, the host's certificate settings, and `given`.

    The host's proxy, and its password, are only for a program that has the host's network.
    """
    env = {"HOME": home, "LANG": "C.UTF-8", "TERM": "dumb"}
    env |= from_host([*CERTIFICATES, "TZ"])
    env |= from_host([*PROXIES, "no_proxy", "NO_PROXY"]) if has_hosts_network else {}
    env |= from_host(["TERM", "COLORTERM"]) if terminal else {}
    env |= given
    path = given["PATH"].split(os.pathsep) if "PATH" in given else bubblewrap.PATH
    env["PATH"] = os.pathsep.join(dict.fromkeys([*first_on_path, *path]))
    if any(name in env for name in PROXIES):
        # The tools' endpoint is on loopback, and its token must not travel to a proxy.
        direct = [*env.get("no_proxy", "").split(","), *env.get("NO_PROXY", "").split(","), *_LOOPBACK]
        env["no_proxy"] = env["NO_PROXY"] = "*" if "*" in direct else ",".join(dict.fromkeys(filter(None, direct)))
    return env
