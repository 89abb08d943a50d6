"""A browser's push subscription, as `PushSubscription.toJSON()` writes it."""

import base64

from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ConfigDict, Field, field_validator

from orchestra.core.pushes import ENDPOINT_CHARS
from orchestra.schemas.fields import Input, Storable
from orchestra.schemas.views import View


def from_base64(text: str) -> bytes:
    """Browsers differ in the alphabet, and in whether they pad."""
    return base64.b64decode(text.rstrip("=") + "=" * (-len(text.rstrip("=")) % 4), b"-_", validate=True)


class Keys(Input):
    p256dh: str = Field(max_length=100)
    auth: str = Field(max_length=100)

    @field_validator("p256dh")
    @classmethod
    def _on_the_curve(cls, text: str) -> str:
        try:
            ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), from_base64(text))
        except ValueError:
            raise ValueError("must be a P-256 public key in base64url") from None
        return text

    @field_validator("auth")
    @classmethod
    def _sixteen_bytes(cls, text: str) -> str:
        if len(from_base64(text)) != 16:
            raise ValueError("must be 16 bytes in base64url")
        return text


class NewSubscription(Input):
    model_config = ConfigDict(extra="ignore")

    endpoint: Storable = Field(max_length=ENDPOINT_CHARS)
    keys: Keys


class ServerKey(View):
    key: str
