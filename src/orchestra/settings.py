"""Reads the settings of the server and the host from `ORCHESTRA_*` variables."""

from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from orchestra.core.errors import Invalid
from orchestra.core.network.addresses import Network


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ORCHESTRA_", env_ignore_empty=True, str_strip_whitespace=True)

    data: Path = Field(default_factory=lambda: user_data_path("orchestra", appauthor=False))
    database_url: SecretStr | None = None
    secret_key: SecretStr | None = None
    backup_before_upgrade: bool = True
    public_url: str | None = None
    host_timeout: float = Field(15, gt=0, allow_inf_nan=False)
    approval_timeout: float = Field(24 * 3600, gt=0, le=365 * 24 * 3600)
    coding_turn_limit: float = Field(3600, ge=1, le=365 * 24 * 3600)
    # How many coding agents a host runs at once. Unset, the host works that out from its memory.
    coding_places: int | None = Field(None, ge=1)
    # How long a client may stall while sending its request or reading the response.
    client_timeout: float = Field(60, gt=0, allow_inf_nan=False)
    # The most concurrent requests and live feeds that one person may have on one server.
    requests_per_person: int = Field(256, ge=1)
    feeds_per_person: int = Field(2_500, ge=1)
    # On shutdown: how long a server that is no longer ready goes on serving, and how long a host's turns may take.
    shutdown_delay: float = Field(0, ge=0, le=3600)
    drain_timeout: float = Field(5, ge=0, le=24 * 3600)
    metrics_token: SecretStr | None = Field(None, min_length=16)
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    preambles: Path | None = None
    retention_days: int | None = Field(None, ge=1, le=36_500)
    oidc_issuer: str | None = None
    oidc_client_id: str | None = Field(None, validate_default=True)
    oidc_client_secret: SecretStr | None = None
    oidc_name: str = "single sign-on"
    # The e-mail domains whose people get an account by signing in, or `*`.
    oidc_sign_up: str = ""
    # Private networks that push subscriptions and webhooks may point into.
    outbound_networks: Annotated[tuple[Network, ...], NoDecode] = ()

    @field_validator("outbound_networks", mode="before")
    @classmethod
    def _networks(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        return tuple(ip_network(each, strict=False) for each in given.replace(",", " ").split())

    @field_validator("log_format", "log_level", mode="before")
    @classmethod
    def _in_any_case(cls, word: str) -> str:
        return word.strip().lower()

    @field_validator("data", "preambles")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @field_validator("oidc_issuer")
    @classmethod
    def _issuer(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if not (is_local or (parts.scheme == "https" and parts.hostname)):
            raise ValueError("must be an https:// address, such as https://accounts.example.com")
        return url.removesuffix("/.well-known/openid-configuration").rstrip("/")

    @field_validator("oidc_client_id")
    @classmethod
    def _client(cls, client_id: str | None, others: ValidationInfo) -> str | None:
        if others.data.get("oidc_issuer") and not client_id:
            raise ValueError("is required with ORCHESTRA_OIDC_ISSUER")
        return client_id

    @field_validator("public_url")
    @classmethod
    def _origin(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or parts.query:
            raise ValueError("must be an address with no path, such as https://orchestra.example.com")
        return f"{parts.scheme}://{parts.netloc.lower()}"


def load_settings(data: Path | None = None) -> Settings:
    try:
        return Settings(data=data) if data else Settings()
    except ValidationError as error:
        faults = (
            f"ORCHESTRA_{str(fault['loc'][0]).upper()}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        )
        raise Invalid("; ".join(faults)) from None
