"""What server and host say of skills. An order lists the stored ones, and the host fetches their files."""

from typing import Annotated

from pydantic import AfterValidator, Field

from orchestra.core.names import CHANNEL_NAME
from orchestra.core.skills.files import check_path
from orchestra.protocol.history import Text, Wire
from orchestra.protocol.rpc import RpcRequest

SkillName = Annotated[str, Field(pattern=f"^{CHANNEL_NAME.pattern}$")]


class SkillOrder(Wire):
    name: SkillName
    digest: str = Field(description="Changes whenever any of its files does")
    files: dict[Annotated[str, AfterValidator(check_path)], bool] = Field(
        {}, description="Its files besides SKILL.md, each with whether it is executable"
    )


class SkillFileQuery(Wire):
    generation: int = Field(ge=0, lt=2**63)
    name: SkillName
    path: Text


class SkillFileContent(Wire):
    base64: str


class CheckoutSkillRead(Wire):
    """The file that a call of `read_skill` has read from a project's repository."""

    name: str = Field(pattern=r"^[a-z0-9_/-]{1,129}$")
    blob: str = Field(pattern=r"^[0-9a-f]{40}$", description="The id that git gives to the file's bytes")


# From host to server. Refused for a retired generation, and for a skill that the generation does not have.
READ_SKILL_FILE = RpcRequest("skill.read", SkillFileQuery, SkillFileContent)
