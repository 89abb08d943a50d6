import pytest

from orchestra.core.people.oidc_accounts import Claims, domains_in, sign_up_obstacle

GOOGLE = "https://accounts.google.com"
DOMAINS = domains_in("Example.com, example.net, gmail.com")


@pytest.mark.parametrize(
    ("issuer", "email", "hosted_domain"),
    [
        (GOOGLE, "ada@example.com", "example.com"),
        (GOOGLE, "ada@example.com", "Example.NET"),
        (GOOGLE, "ada@gmail.com", ""),
        ("https://example.okta.com", "ada@example.com", ""),
    ],
)
def test_an_address_that_its_provider_manages_may_sign_up(issuer, email, hosted_domain):
    assert sign_up_obstacle(Claims(issuer, "1", email, hosted_domain=hosted_domain), DOMAINS) is None


@pytest.mark.parametrize("hosted_domain", ["", "example.org"])
def test_a_google_account_that_only_uses_a_work_address_may_not(hosted_domain):
    claims = Claims(GOOGLE, "1", "ada@example.com", hosted_domain=hosted_domain)
    assert "not managed by an organisation" in sign_up_obstacle(claims, DOMAINS)
    assert sign_up_obstacle(claims, domains_in("*")) is None
