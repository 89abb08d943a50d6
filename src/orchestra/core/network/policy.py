"""Decides whether an agent's program may connect to a destination."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import ip_address
from typing import Self

from orchestra.core.network.addresses import Address, AddressClass, classify, is_within, unwrapped
from orchestra.core.network.rules import PUBLIC, Destination, Rule

LOCALHOST = (ip_address("127.0.0.1"), ip_address("::1"))
# The endings of names that the public DNS does not have.
_LOCAL_ENDINGS = (".local", ".localdomain", ".internal", ".intranet", ".lan", ".home", ".home.arpa", ".corp")
_DESCRIPTIONS: dict[AddressClass, str] = {
    "public": "a public address",
    "private": "a private address",
    "loopback": "the host's loopback",
    "link-local": "a link-local address",
    "metadata": "a cloud's metadata service",
    "own": "one of the host's own addresses",
}


class Access(IntEnum):
    """What a policy says of a destination, from the least to the most allowed."""

    REFUSED = 0
    # A public host that no entry admits. A human may approve it.
    UNLISTED = 1
    # Only `public` admits it, so it needs approval if the channel has taken in outside text and the host is new there.
    PUBLIC = 2
    LISTED = 3


@dataclass(frozen=True)
class Allowlist:
    """The `network` setting of an agent or a project."""

    # Whose it is, as in "@sam" or "the project site".
    owner: str
    rules: tuple[Rule, ...]
    has_public: bool

    @classmethod
    def parse(cls, owner: str, entries: Collection[str]) -> Self:
        return cls(owner, tuple(Rule.parse(entry) for entry in entries if entry != PUBLIC), PUBLIC in entries)

    @property
    def is_empty(self) -> bool:
        return not (self.rules or self.has_public)

    def access(self, destination: Destination, address: Address | None, kind: AddressClass) -> Access:
        if any(_admits(rule, destination, address, kind) for rule in self.rules):
            return Access.LISTED
        if kind != "public" or self.is_empty:
            return Access.REFUSED
        return Access.PUBLIC if self.has_public else Access.UNLISTED


@dataclass(frozen=True)
class Verdict:
    access: Access
    # The addresses that have this access. No other may be connected to.
    addresses: tuple[Address, ...] = ()
    # For a refused or unlisted destination, the rule that it met.
    reason: str = ""


@dataclass(frozen=True)
class NetworkPolicy:
    """Where a program may connect. Every one of `lists` must admit a destination, unless one of `always` does."""

    lists: tuple[Allowlist, ...]
    always: tuple[Rule, ...] = ()

    def judge(self, destination: Destination, addresses: Sequence[Address], own: Collection[Address]) -> Verdict:
        """Judges a destination by the addresses that it resolves to, on a machine that has the addresses `own`.

        With no addresses, a name counts as public unless it is of a kind that only a local network has.
        """
        if not addresses:
            return self._judge_one(destination, None, "private" if _is_local(destination.host) else "public")
        verdicts = [self._judge_one(destination, each, classify(each, own)) for each in map(unwrapped, addresses)]
        best = max(verdicts, key=lambda verdict: verdict.access)
        admitted = [address for each in verdicts if each.access == best.access for address in each.addresses]
        return Verdict(best.access, tuple(dict.fromkeys(admitted)), best.reason)

    def needs_lookup_first(self, destination: Destination) -> bool:
        """Whether a name must be resolved before a human is asked about it, because its address may be listed.

        Other names are resolved only once they are admitted, since a lookup alone carries the name to its owner.
        """
        rules = (rule for rule in self._rules if rule.covers_port(destination.port))
        return _is_local(destination.host) or any(rule.addresses is not None for rule in rules)

    @property
    def covers_all_loopback_ports(self) -> bool:
        localhost = Destination("localhost", 0)
        return any(_admits(rule, localhost, LOCALHOST[0], "loopback") for rule in self._rules)

    def plain_tcp(self, loopback_ports: Iterable[int], own: Collection[Address]) -> list[Destination]:
        """Returns the destinations that programs can reach without a proxy setting.

        Those are each listed host:port, and those of the host's `loopback_ports` that are admitted.
        """
        named = [Destination(rule.host, rule.port) for rule in self._rules if rule.host and rule.port]
        candidates = dict.fromkeys([*named, *(Destination("localhost", port) for port in loopback_ports)])
        return [each for each in candidates if self.judge(each, known_addresses(each), own).access > Access.REFUSED]

    @property
    def _rules(self) -> list[Rule]:
        return [*self.always, *(rule for each in self.lists for rule in each.rules)]

    def _judge_one(self, destination: Destination, address: Address | None, kind: AddressClass) -> Verdict:
        addresses = () if address is None else (address,)
        if any(_admits(rule, destination, address, kind) for rule in self.always):
            return Verdict(Access.LISTED, addresses)
        accesses = {each: each.access(destination, address, kind) for each in self.lists}
        strictest = min(accesses, key=lambda each: accesses[each])
        if accesses[strictest] >= Access.PUBLIC:
            return Verdict(max(accesses.values()), addresses)
        return Verdict(accesses[strictest], addresses, _reason(strictest, destination, kind))


def known_addresses(destination: Destination) -> tuple[Address, ...]:
    """Returns a destination's addresses if they need no lookup, and otherwise none."""
    if destination.address is not None:
        return (destination.address,)
    return LOCALHOST if _is_localhost(destination.host) else ()


def _admits(rule: Rule, destination: Destination, address: Address | None, kind: AddressClass) -> bool:
    if not rule.covers_port(destination.port):
        return False
    if rule.addresses is not None:
        return address is not None and is_within(address, [rule.addresses])
    if rule.name == "localhost" and not rule.has_wildcard:
        return address in LOCALHOST
    if not rule.covers_name(destination.host):
        return False
    # Whoever controls a listed name's DNS must not gain the host's other ports, or its cloud credentials.
    if kind in ("loopback", "own"):
        return rule.port is not None and not rule.has_wildcard
    return kind in ("public", "private")


def _reason(strictest: Allowlist, destination: Destination, kind: AddressClass) -> str:
    setting = f"the network list of {strictest.owner}"
    if strictest.is_empty:
        return f"{setting} allows nothing"
    if kind == "public":
        return f"{setting} does not list {destination.host}"
    entry = "the address itself" if kind in ("link-local", "metadata") else destination
    return f"it is {_DESCRIPTIONS[kind]}, and {setting} does not list {entry}"


def _is_localhost(host: str) -> bool:
    return host == "localhost" or host.endswith(".localhost")


def _is_local(host: str) -> bool:
    return "." not in host or host.endswith(_LOCAL_ENDINGS)
