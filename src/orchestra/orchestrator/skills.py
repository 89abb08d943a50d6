"""Serves the files of skills to hosts."""

from base64 import b64encode

from orchestra.actions.context import Actions
from orchestra.core.errors import NotFound
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.protocol.skills import SkillFileContent, SkillFileQuery
from orchestra.queries.skills.generations import file_for_host


async def read_skill_file(actions: Actions, host: str, query: SkillFileQuery) -> SkillFileContent:
    try:
        data = await actions.database.read(file_for_host, host, query)
    except NotFound as refusal:
        raise RpcError(REFUSED, str(refusal)) from None
    return SkillFileContent(base64=b64encode(data).decode())
