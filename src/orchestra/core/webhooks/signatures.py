"""Checks that a post to an incoming webhook comes from a forge that knows its signing secret."""

import hmac
from collections.abc import Mapping

from orchestra.core.errors import Unauthenticated


def require_signature(secret: str, headers: Mapping[str, str], body: bytes) -> None:
    """Raises `Unauthenticated` unless a header proves the secret. The headers' names must be in lower case."""
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    proofs = {
        "x-hub-signature-256": f"sha256={signature}",
        "x-gitea-signature": signature,
        "x-forgejo-signature": signature,
        # GitLab sends the secret itself.
        "x-gitlab-token": secret,
    }
    # A server reads a header's bytes as Latin-1.
    given = {name: value.encode("latin-1", "replace") for name in proofs if (value := headers.get(name))}
    if not given:
        raise Unauthenticated("this webhook takes only signed posts. Give the sender its signing secret")
    if not any(hmac.compare_digest(value, proofs[name].encode()) for name, value in given.items()):
        raise Unauthenticated("the signature is wrong. The sender's secret must be the webhook's signing secret")
