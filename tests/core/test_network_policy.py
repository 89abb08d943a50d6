from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.network.addresses import classify
from orchestra.core.network.distrust import Source, card_for
from orchestra.core.network.model_addresses import model_addresses
from orchestra.core.network.policy import Access, Allowlist, NetworkPolicy, known_addresses
from orchestra.core.network.rules import Destination, Rule, normalised

OWN = {ip_address("93.184.215.7"), ip_address("192.168.1.5")}
PUBLIC = "93.184.215.14"


def policy(*lists, always=()):
    owners = ["@sam", "the project site", "the project docs"]
    allowlists = tuple(Allowlist.parse(owner, entries) for owner, entries in zip(owners, lists, strict=False))
    return NetworkPolicy(allowlists, tuple(map(Rule.parse, always)))


def judge(rules, authority, *addresses):
    destination = Destination.parse(authority, 443)
    return rules.judge(destination, [*map(ip_address, addresses)] or known_addresses(destination), OWN)


@pytest.mark.parametrize(
    ("kind", "addresses"),
    [
        ("public", f"{PUBLIC} 2606:4700::1111 ::ffff:{PUBLIC} 64:ff9b::{PUBLIC}"),
        ("loopback", "127.0.0.1 127.9.9.9 ::1 0.0.0.0 :: ::ffff:127.0.0.1 64:ff9b::7f00:1"),
        ("link-local", "169.254.169.254 169.254.170.2 fe80::1 ::ffff:169.254.169.254"),
        ("metadata", "168.63.129.16 100.100.100.200 fd00:ec2::254"),
        ("own", "93.184.215.7 192.168.1.5 ::ffff:93.184.215.7"),
        ("private", "10.0.0.1 172.16.0.1 192.168.1.6 100.64.0.1 198.18.0.1 0.0.0.1 fd00::1 fec0::1 ::10.0.0.1"),
        ("private", "224.0.0.1 255.255.255.255 ff02::1 2002:a00:1:: 2001::1 64:ff9b:1::1 64:ff9b::a00:1"),
    ],
)
def test_public_admits_only_public_addresses_whatever_the_name(kind, addresses):
    for address in addresses.split():
        assert classify(ip_address(address), OWN) == kind, address
        verdict = judge(policy(["public"]), "example.com", address)
        assert verdict.access is (Access.PUBLIC if kind == "public" else Access.REFUSED), address


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (" Public ", "public"),
        ("PyPI.org.", "pypi.org"),
        ("*.Example.com:8443", "*.example.com:8443"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("10.1.2.3/8", "10.0.0.0/8"),
        ("10.1.2.3/32", "10.1.2.3"),
        ("[0:0::1]:5432", "[::1]:5432"),
        ("::FFFF:10.0.0.1", "10.0.0.1"),
        ("fd00::/8", "fd00::/8"),
    ],
)
def test_an_entry_is_stored_in_one_form(typed, stored):
    assert normalised(typed) == stored == normalised(stored)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("https://pypi.org/simple", "is a URL"),
        ("pypi.org/simple", "not an address range"),
        ("fe80::1%eth0", "not an address range"),
        ("10.0.0.256", "not a valid address"),
        ("*.10.0.0.1", "not a valid address"),
        *((typed, "not understood") for typed in ("", "*", "a.*.org", "a b", "a,b", "host:0", "host:65536", "a..b")),
    ],
)
def test_a_bad_entry_names_its_fault(typed, cause):
    with pytest.raises(ValueError, match=cause):
        normalised(typed)


@given(st.text("ab.*:[]/019% é", max_size=12))
def test_any_text_is_refused_or_stored_in_a_form_that_parses_to_itself(typed):
    try:
        stored = normalised(typed)
    except ValueError:
        return
    assert normalised(stored) == stored


@pytest.mark.parametrize(
    ("entry", "authority", "address", "access"),
    [
        ("pypi.org", "PyPI.org.:80", PUBLIC, Access.LISTED),
        ("pypi.org", "files.pypi.org", PUBLIC, Access.UNLISTED),
        ("*.pypi.org", "a.b.pypi.org", PUBLIC, Access.LISTED),
        ("*.pypi.org", "pypi.org", PUBLIC, Access.UNLISTED),
        ("*.pypi.org", "notpypi.org", PUBLIC, Access.UNLISTED),
        ("pypi.org:443", "pypi.org:22", PUBLIC, Access.UNLISTED),
        ("wiki.example.com", "wiki.example.com", "10.0.0.9", Access.LISTED),
        ("10.0.0.0/8", "wiki.example.com", "10.0.0.9", Access.LISTED),
        ("10.0.0.0/8", "wiki.example.com", "::ffff:10.0.0.9", Access.LISTED),
        ("10.0.0.0/24", "wiki.example.com", "10.0.1.9", Access.REFUSED),
        ("localhost:5432", "127.0.0.1:5432", "127.0.0.1", Access.LISTED),
        ("127.0.0.1:5432", "localhost:5432", "127.0.0.1", Access.LISTED),
        ("localhost:5432", "localhost:5433", "127.0.0.1", Access.REFUSED),
        ("git.example.com:443", "git.example.com", "192.168.1.5", Access.LISTED),
        ("git.example.com", "git.example.com", "192.168.1.5", Access.REFUSED),
        ("*.example.com:443", "evil.example.com", "127.0.0.1", Access.REFUSED),
        ("evil.example.com:80", "evil.example.com:80", "169.254.169.254", Access.REFUSED),
        ("169.254.169.254", "169.254.169.254", "169.254.169.254", Access.LISTED),
    ],
)
def test_what_an_entry_admits(entry, authority, address, access):
    assert judge(policy([entry]), authority, address).access is access


def test_only_the_admitted_addresses_of_a_name_may_be_used():
    verdict = judge(policy(["public"]), "example.com", "127.0.0.1", PUBLIC, "10.0.0.1")
    assert (verdict.access, verdict.addresses) == (Access.PUBLIC, (ip_address(PUBLIC),))


def test_an_unresolved_name_counts_as_public_unless_only_a_local_network_has_it():
    assert judge(policy(["public"]), "example.com").access is Access.PUBLIC
    for name in ("wiki", "metadata.google.internal", "printer.local", "app.localhost"):
        assert judge(policy(["public"]), name).access is Access.REFUSED


def test_an_empty_list_admits_nothing_but_the_model():
    rules = policy([], always=["localhost:11434"])
    assert judge(rules, "localhost:11434").access is Access.LISTED
    refused = judge(rules, "example.com", PUBLIC)
    assert (refused.access, refused.reason) == (Access.REFUSED, "the network list of @sam allows nothing")


def test_a_projects_list_narrows_the_agents_and_never_widens_it():
    rules = policy(["public", "localhost:5432"], ["pypi.org", "10.0.0.0/8"])
    assert judge(rules, "pypi.org", PUBLIC).access is Access.LISTED
    assert (
        judge(rules, "example.com", PUBLIC).reason == "the network list of the project site does not list example.com"
    )
    assert "the project site does not list localhost:5432" in judge(rules, "localhost:5432").reason
    assert "@sam does not list 10.0.0.1:443" in judge(rules, "10.0.0.1").reason


def test_a_name_is_looked_up_before_its_card_only_if_its_address_could_be_listed():
    name = Destination("stolen-secret.example.com", 443)
    assert not policy(["public", "127.0.0.1:5432", "pypi.org"]).needs_lookup_first(name)
    assert policy(["public", "10.0.0.0/8"]).needs_lookup_first(name)


def test_plain_tcp_reaches_each_listed_port_that_no_project_takes_away():
    agent = ["public", "localhost:5432", "db.example.com:3306", "10.0.0.5:6379", "*.example.com:22", "pypi.org"]
    assert [*map(str, policy(agent).plain_tcp([8000], OWN))] == agent[1:4]
    assert [*map(str, policy(agent, ["10.0.0.0/8", "db.example.com"]).plain_tcp([], OWN))] == agent[2:4]
    assert not policy(agent).covers_all_loopback_ports
    for entry in ("localhost", "127.0.0.0/8"):
        assert policy([entry]).covers_all_loopback_ports
        assert policy([entry]).plain_tcp([8000], OWN) == [Destination("localhost", 8000)]


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ("ANTHROPIC_BASE_URL=http://127.0.0.1:4000", "127.0.0.1:4000"),
        ('[model_providers.x]\r\nbase_url = "https://LLM.example.com/v1"\r\n', "llm.example.com:443"),
        ('CONFIG={"options":{"baseURL":"http://user:key@[::1]:11434/v1"}}', "[::1]:11434"),
        ("my-agent --api-base http://gpu", "gpu:80"),
        ('# base_url = "http://old:1"\nHTTPS_PROXY=http://proxy:3128\nWIKI=http://wiki\nLLM_URL=http://127.1', ""),
        ("BASE_URL=http://a\nPLAYWRIGHT_BASE_URL=http://b\nNEXT_PUBLIC_API_URL=http://c\napp_base_url=http://d", ""),
    ],
)
def test_only_settings_for_a_model_give_an_address(settings, found):
    assert [*map(str, model_addresses(settings, None))] == found.split()


def test_a_preset_takes_only_its_own_settings():
    settings = "OPENAI_BASE_URL=http://for-the-tests\nANTHROPIC_BEDROCK_BASE_URL=http://gateway"
    assert model_addresses(settings, "claude") == [Destination("gateway", 80)]


def test_a_card_is_needed_for_an_unlisted_host_or_a_new_one_after_outside_text():
    sources = [Source("webhook", "alerts")]
    assert not card_for("example.com", [], is_unlisted=False, was_used=False)
    assert not card_for("example.com", sources, is_unlisted=False, was_used=True)
    assert "the webhook alerts" in card_for("example.com", sources, is_unlisted=False, was_used=False)
    assert "network list" in card_for("example.com", [], is_unlisted=True, was_used=True)
