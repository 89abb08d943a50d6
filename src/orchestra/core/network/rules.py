"""Parses the entries of a `network` list, and the destinations that they are matched against."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Network, ip_address, ip_network
from typing import Self

from orchestra.core.network.addresses import Address, Network, unwrapped

PUBLIC = "public"
DEFAULT_PORTS = {"http": 80, "https": 443}

_NAME = re.compile(r"(?!.{254})[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*")
_HOST_AND_PORT = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<host>[^:\[\]]+))(?::(?P<port>[0-9]{1,5}))?")
_FORMS = "write public, a host, *.host, host:port, or an address range such as 10.0.0.0/8"


@dataclass(frozen=True)
class Destination:
    """A host and port that a program asks for. The host is a lower-case ASCII name, or an address in its usual form."""

    host: str
    port: int

    @classmethod
    def parse(cls, authority: str, default_port: int | None = None) -> Self:
        """Parses HOST or HOST:PORT. Raises `ValueError` if it is neither, or if there is no port."""
        host, port = _split(authority)
        if (port := port or default_port) is None:
            raise ValueError("the port is missing")
        return cls(_canonical(host), port)

    @property
    def address(self) -> Address | None:
        """The host as an address, or None if it is a name."""
        return _address(self.host)

    def __str__(self) -> str:
        return _joined(self.host, self.port)


@dataclass(frozen=True)
class Rule:
    """An entry of a `network` list other than `public`. It has either a name or addresses."""

    # With `has_wildcard`, the rule covers the names below this one, and not the name itself.
    name: str | None = None
    has_wildcard: bool = False
    addresses: Network | None = None
    port: int | None = None

    @classmethod
    def parse(cls, entry: str) -> Self:
        """Parses an entry. Raises `ValueError` with a message for whoever wrote it."""
        if "://" in entry:
            raise ValueError(f"{entry!r} is a URL; write only its host, or host:port")
        if "/" in entry or (entry.count(":") > 1 and "[" not in entry):
            try:
                return cls(addresses=_network(entry))
            except ValueError:
                raise ValueError(f"{entry!r} is not an address range, such as 10.0.0.0/8") from None
        try:
            host, port = _split(entry)
            name = _canonical(host.removeprefix("*."))
        except ValueError:
            raise ValueError(f"{entry!r} is not understood; {_FORMS}") from None
        has_wildcard = host.startswith("*.")
        if _address(name) and not has_wildcard:
            return cls(addresses=_network(name), port=port)
        if name.rpartition(".")[2].isdigit() or _address(name):
            raise ValueError(f"{entry!r} is not a valid address; {_FORMS}")
        return cls(name, has_wildcard, port=port)

    def covers_port(self, port: int) -> bool:
        return self.port in (None, port)

    def covers_name(self, host: str) -> bool:
        return self.name is not None and (host.endswith(f".{self.name}") if self.has_wildcard else host == self.name)

    @property
    def host(self) -> str | None:
        """The one name or address that the rule covers, or None if it covers several."""
        if self.addresses is None:
            return None if self.has_wildcard else self.name
        return str(self.addresses.network_address) if self.addresses.num_addresses == 1 else None

    def __str__(self) -> str:
        return _joined(self.host or (f"*.{self.name}" if self.name else str(self.addresses)), self.port)


def normalised(entry: str) -> str:
    """Returns an entry of a `network` list in the form in which it is stored. Raises `ValueError` if it is invalid."""
    entry = entry.strip().lower()
    return entry if entry == PUBLIC else str(Rule.parse(entry))


def _split(authority: str) -> tuple[str, int | None]:
    if not (parts := _HOST_AND_PORT.fullmatch(authority)):
        raise ValueError("it is not HOST or HOST:PORT")
    port = int(parts["port"]) if parts["port"] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError("the port is out of range")
    return parts["six"] or parts["host"], port


def _canonical(host: str) -> str:
    if address := _address(host):
        return str(address)
    with suppress(UnicodeError):
        if _NAME.fullmatch(name := host.removesuffix(".").encode("idna").decode().lower()):
            return name
    raise ValueError("the host is neither a name nor an address")


def _address(host: str) -> Address | None:
    # A zone, as in fe80::1%eth0, may hold any text.
    with suppress(ValueError):
        return None if "%" in host else ip_address(host)
    return None


def _network(text: str) -> Network:
    if "%" in text:
        raise ValueError("it has a zone")
    network = ip_network(text, strict=False)
    is_one_address = isinstance(network, IPv6Network) and network.num_addresses == 1
    return ip_network(unwrapped(network.network_address)) if is_one_address else network


def _joined(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
