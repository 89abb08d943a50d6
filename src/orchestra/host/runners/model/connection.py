"""Connects to a model's provider with the agent's API key. SDKs are loaded in a thread, and only on need."""

import asyncio
import gc
import os
import sys
from contextlib import suppress

from orchestra.core.secrets.secret_values import secrets_among
from orchestra.host.concurrency import importing
from orchestra.host.runners.interface import RunnerUnavailable, TurnFailed
from orchestra.host.runners.model.endpoint import FoundWindow, ModelCatalog, ModelEndpoint, SearchEndpoint
from orchestra.protocol.models import ListedModel
from orchestra.protocol.providers import KINDS
from orchestra.protocol.runners import DEFAULT_CONTEXT_TOKENS, ModelOrder


def find_key(settings: ModelOrder) -> str | None:
    variable = _key_variable(settings)
    return settings.api_key or (variable and os.environ.get(variable, "").strip()) or None


def secrets_of(settings: ModelOrder, key: str | None) -> list[str]:
    return [*filter(None, [key]), *secrets_among(settings.headers)]


async def connect(settings: ModelOrder, key: str | None) -> ModelEndpoint:
    """Checks the API key, and loads the provider's client. It makes no request to the provider."""
    _require_usable(settings, key)
    return await asyncio.to_thread(_load_client, settings, key)


async def connect_to_search(settings: ModelOrder, key: str | None) -> SearchEndpoint:
    _require_usable(settings, key)
    return await asyncio.to_thread(_load_search_client, settings, key)


class LazyCatalog:
    """A `ModelCatalog` that is loaded on first use."""

    def __init__(self, settings: ModelOrder, key: str | None) -> None:
        self._settings, self._key = settings, key
        self._catalog: ModelCatalog | None = None

    async def models(self) -> list[ListedModel]:
        return await (await self._loaded()).models()

    async def window(self) -> FoundWindow:
        with suppress(TurnFailed):
            return await (await self._loaded()).window()
        return FoundWindow(DEFAULT_CONTEXT_TOKENS, "default", is_provisional=True)

    async def ollama_window(self) -> int | None:
        with suppress(TurnFailed):
            return await (await self._loaded()).ollama_window()
        return None

    async def aclose(self) -> None:
        if self._catalog is not None:
            await self._catalog.aclose()

    async def _loaded(self) -> ModelCatalog:
        if self._catalog is None:
            _require_usable(self._settings, self._key)
            self._catalog = await asyncio.to_thread(_load_catalog, self._settings, self._key)
        return self._catalog


def _require_usable(settings: ModelOrder, key: str | None) -> None:
    variable = _key_variable(settings)
    if key is None and (settings.api_key_env or KINDS[settings.provider_kind].needs_key):
        owner = f"the provider {settings.provider_name}" if settings.provider_name else "the agent"
        raise RunnerUnavailable(
            f"there is no API key for {settings.model}: give {owner} an api_key, "
            f"or set {variable} in the host's environment and restart the host",
            "key",
        )
    if key and not (key.isascii() and key.isprintable()):
        raise TurnFailed(f"{variable} on the host has a line break or a character that is not ASCII")
    if settings.base_url is None and KINDS[settings.provider_kind].needs_base_url:
        raise TurnFailed(f"{settings.model} needs a base_url")


def _key_variable(settings: ModelOrder) -> str | None:
    return settings.api_key_env or KINDS[settings.provider_kind].key_variable


def _load_client(settings: ModelOrder, key: str | None) -> ModelEndpoint:
    settings = _located(settings, key)
    with importing:
        modules = len(sys.modules)
        from orchestra.host.runners.model.client import Client

        client = Client(settings, key)
        # An SDK stays loaded. Each full collection would otherwise stop every stream for over 100 ms to walk it.
        if len(sys.modules) > modules:
            gc.freeze()
        return client


def _load_search_client(settings: ModelOrder, key: str | None) -> SearchEndpoint:
    with importing:
        from orchestra.host.runners.model.search_client import SearchClient

        return SearchClient(settings, key)


def _load_catalog(settings: ModelOrder, key: str | None) -> ModelCatalog:
    settings = _located(settings, key)
    with importing:
        from orchestra.host.runners.model.providers.catalog import Catalog

        return Catalog(settings, key)


def _located(settings: ModelOrder, key: str | None) -> ModelOrder:
    """Returns the settings with the region or project that only the host's cloud configuration gives."""
    with importing:
        match settings.provider_kind:
            case "bedrock":
                try:
                    from orchestra.host.runners.model.providers.aws_credentials import locate
                except ModuleNotFoundError:
                    advice = "run `pip install '.[bedrock]'` in Orchestra's source folder, with the host's Python"
                    raise TurnFailed(f"Bedrock needs Orchestra's bedrock extra on the host: {advice}") from None
            case "vertex":
                from orchestra.host.runners.model.providers.google_credentials import locate
            case _:
                return settings
    return settings.model_copy(update={"base_url": locate(settings.base_url, key)})
