"""Writes one Web Push request: encrypted for the browser (RFC 8291), and signed for its push service (RFC 8292)."""

import json
from datetime import datetime
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric import ec

from orchestra.core.pushes import TEXT_CHARS
from orchestra.core.sizes import one_line
from orchestra.core.words import AlertKind
from orchestra.feed.pushes import Recipient
from orchestra.schemas.attention import InboxItem
from orchestra.schemas.push import from_base64
from orchestra.store.vault import Vault

# Services refuse a token that lasts over a day, and their clocks may be behind.
_TOKEN_LIFE_S = 12 * 3600
_TITLES: dict[AlertKind, str] = {
    "mention": "{author} mentioned you in #{channel}",
    "approval": "{author} needs an approval in #{channel}",
    "question": "{author} has a question in #{channel}",
    "held": "{author} is held in #{channel}",
    "failure": "{author} failed in #{channel}",
    "budget": "A budget needs you in #{channel}",
    "automation": "A schedule or webhook needs you in #{channel}",
}


def request_for(
    to: Recipient, item: InboxItem, vault: Vault, now: datetime, life_s: int
) -> tuple[bytes, dict[str, str]]:
    """Its body and headers. The libraries are imported here, since they would slow every start."""
    import http_ece  # type: ignore[import-untyped]
    from joserfc import jwt
    from joserfc.jwk import ECKey

    body = http_ece.encrypt(
        json.dumps(_notification(item), ensure_ascii=False).encode(),
        private_key=ec.generate_private_key(ec.SECP256R1()),
        dh=from_base64(to.subscription.p256dh),
        auth_secret=from_base64(to.subscription.auth),
    )
    service = urlsplit(to.subscription.endpoint)
    origin = f"{service.scheme}://{service.netloc.lower()}"
    claims = {
        "aud": origin.removesuffix(":443" if service.scheme == "https" else ":80"),
        "exp": int(now.timestamp()) + _TOKEN_LIFE_S,
        "sub": to.subscription.contact,
    }
    token = jwt.encode({"alg": "ES256"}, claims, ECKey.import_key(vault.unseal(to.key.sealed)))
    return body, {
        "Authorization": f"vapid t={token}, k={to.key.public}",
        "Content-Encoding": "aes128gcm",
        "Content-Type": "application/octet-stream",
        "TTL": str(life_s),
        "Urgency": "high" if item.approval or item.question else "normal",
    }


def _notification(item: InboxItem) -> dict[str, object]:
    """As `service-worker.js` reads it. One with the tag of another takes its place on the screen."""
    return {
        "title": _TITLES[item.kind].format(author=item.author, channel=item.channel),
        "body": one_line(item.text, TEXT_CHARS),
        "link": item.link,
        "tag": f"{item.channel}/{item.seq if item.approval or item.question else item.kind}",
    }
