"""Classifies IP addresses, to decide which ones may be connected to."""

from collections.abc import Collection, Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Literal

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network
# "own" is any address of the machine other than its loopback. "private" is everything else that is not public.
AddressClass = Literal["public", "private", "loopback", "link-local", "metadata", "own"]

# A NAT64 gateway passes these on to the IPv4 address in their last 32 bits.
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# The metadata services that are outside the link-local ranges: Azure's (which looks public), Alibaba's, and the IPv6
# ones of AWS and Google.
_METADATA = {ip_address(each) for each in ("168.63.129.16", "100.100.100.200", "fd00:ec2::254", "fd20:ce::254")}


def classify(address: Address, own: Collection[Address] = ()) -> AddressClass:
    """Returns an address's class on a machine whose interfaces have the addresses `own`."""
    address = unwrapped(address)
    # Linux takes a connection to 0.0.0.0 or :: as one to loopback.
    if address.is_loopback or address.is_unspecified:
        return "loopback"
    if address in own:
        return "own"
    if address.is_link_local:
        return "link-local"
    if address in _METADATA:
        return "metadata"
    if isinstance(address, IPv6Address) and (address not in _GLOBAL_UNICAST or address.sixtofour):
        return "private"
    return "public" if address.is_global and not address.is_multicast else "private"


def is_public(address: Address) -> bool:
    return classify(address) == "public"


def is_within(address: Address, networks: Iterable[Network]) -> bool:
    return any(unwrapped(address) in network for network in networks)


def unwrapped(address: Address) -> Address:
    """Returns the IPv4 address that an IPv6 address stands for, if any, and otherwise the address itself."""
    if isinstance(address, IPv4Address):
        return address
    return IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address
