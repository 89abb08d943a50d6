"""A test call, for someone who is connecting a model."""

import asyncio
from contextlib import aclosing

from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.text.sizes import one_line
from orchestra.host.runners.interface import TurnFailed
from orchestra.host.runners.model.endpoint import ModelQuery, connect, find_key
from orchestra.protocol.history import Prompt
from orchestra.protocol.turns import Probe, ProbeAnswer

TIMEOUT_S = 25.0
_QUESTION = ModelQuery("", [], [Prompt(text="This is a connection test. Reply with one short greeting.")])


async def probe(order: Probe) -> ProbeAnswer:
    key = find_key(order.runner)
    try:
        async with asyncio.timeout(TIMEOUT_S), aclosing(await connect(order.runner, key)) as endpoint:
            reply = (await endpoint.ask(_QUESTION, lambda _: None)).response.text.strip()
        ok, text = bool(reply), reply or f"{order.runner.model} answered with no text"
    except TurnFailed as failure:
        ok, text = False, str(failure)
    except TimeoutError:
        ok, text = False, f"{order.runner.model} did not answer within {TIMEOUT_S:.0f} seconds"
    return ProbeAnswer(ok=ok, text=one_line(SecretMasker([key]).whole(text), 1000))
