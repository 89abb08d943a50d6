"""Decides how the outside appears in a workspace's network: proxy variables, local ports and /etc/hosts."""

import hashlib
import socket
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address
from pathlib import Path

from orchestra.core.network.addresses import classify
from orchestra.core.network.policy import known_addresses
from orchestra.core.network.rules import Destination
from orchestra.host.proxy.socket_owner import Endpoint
from orchestra.host.proxy.workspace_network import PROXY
from orchestra.host.sandbox.environment import PROXIES
from orchestra.host.sandbox.launch import HOME, Bind
from orchestra.host.state_files import write_whole

FOLDER = "hosts-files"


def proxy_variables(given: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that send a program through the proxy, except to its own workspace's servers."""
    (host, port), local = PROXY, ["localhost", "127.0.0.1", "::1", "0.0.0.0", socket.gethostname()]
    env = dict.fromkeys([*PROXIES, "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"], f"http://{host}:{port}")
    env |= dict.fromkeys(["no_proxy", "NO_PROXY"], ",".join(dict.fromkeys(local)))
    # Node's own `fetch` reads the variables only with this one, and Java never does.
    java = [f"-D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
    java += ["-Daether.connector.http.useSystemProperties=true"]
    # Java takes the home from /etc/passwd, where it is one that the sandbox does not have.
    own = [f"-Duser.home={given.get('HOME', HOME)}", given.get("JAVA_TOOL_OPTIONS", "")]
    return env | {
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": " ".join(filter(None, [*own, *java])),
    }


def forwards(destinations: Iterable[Destination]) -> dict[Endpoint, Destination]:
    """Returns where a program connects to reach each destination by plain TCP. The first of two at one place wins."""
    found: dict[Endpoint, Destination] = {}
    for destination in destinations:
        if (address := _address_inside(destination)) and (address, destination.port) != PROXY:
            found.setdefault((address, destination.port), destination)
    return found


def hosts_file(data: Path, forwarded: Mapping[Endpoint, Destination]) -> Bind:
    """Writes an /etc/hosts that leads each forwarded name to its port. Programs with equal files share one."""
    names = {each.host: address for (address, _), each in forwarded.items() if each.address is None}
    names = {socket.gethostname(): "127.0.0.1"} | names | {"localhost": "127.0.0.1"}
    lines = [f"{address} {name}\n" for name, address in reversed(names.items())]
    text = "".join([*lines, "::1 ip6-localhost\n"])
    path = data / FOLDER / hashlib.sha256(text.encode()).hexdigest()[:32]
    if not path.exists():
        write_whole(path, text)
        path.chmod(0o644)
    return Bind(path, "/etc/hosts")


def _address_inside(destination: Destination) -> str | None:
    if not (addresses := known_addresses(destination)):
        # Each name gets a loopback address of its own, so that two names can have the same port.
        digest = hashlib.sha256(destination.host.encode()).digest()
        return f"127.{128 + digest[0] % 127}.{digest[1]}.{digest[2]}"
    if isinstance(addresses[0], IPv4Address) and not addresses[0].is_unspecified:
        return str(addresses[0])
    return "127.0.0.1" if classify(addresses[0]) == "loopback" else None
