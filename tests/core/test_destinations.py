from ipaddress import ip_address, ip_network

from orchestra.core.network.addresses import is_public, is_within

_INTERNAL = """
0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255
:: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1
"""


def test_no_internal_address_is_public_however_it_is_wrapped():
    assert [each for each in _INTERNAL.split() if is_public(ip_address(each))] == []
    assert all(is_public(ip_address(each)) for each in ("1.2.3.4", "2600::1", "::ffff:1.2.3.4", "64:ff9b::1.2.3.4"))


def test_an_allowed_network_covers_only_its_own_addresses():
    tried = ("10.0.0.9", "::ffff:10.0.0.9", "10.0.1.9", "::1")
    assert [is_within(ip_address(each), [ip_network("10.0.0.0/24")]) for each in tried] == [True, True, False, False]
