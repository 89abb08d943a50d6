"""The certificates that the host trusts when it calls a model's provider or fetches a page."""

import ssl
from functools import cache

import httpx2


@cache
def trusted_certificates(*, trust_env: bool) -> ssl.SSLContext:
    """Returns one context for all agents, since each would take about a megabyte."""
    return httpx2.create_ssl_context(trust_env=trust_env)
