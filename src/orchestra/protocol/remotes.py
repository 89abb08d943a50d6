"""A project's settings, as a host gets them."""

from typing import Annotated

from pydantic import Field

from orchestra.core.projects.forges import ForgeApi, ForgeKind
from orchestra.protocol.history import Wire

ProjectName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")]


class Remote(Wire):
    source: str = Field(description="A git URL, `user@host:path`, or an absolute path")
    base: str | None = None
    credential: str | None = Field(None, repr=False, description="A token, `user:token`, or a private SSH key")
    forge: ForgeKind = "github"
    forge_api: str | None = Field(None, description="Where pull requests are opened; null if they are not")

    def on(self, forge: ForgeApi | None) -> "Remote":
        return self.model_copy(update={"forge": forge.kind, "forge_api": forge.url}) if forge else self


class ProjectOrder(Wire):
    name: ProjectName
    remote: Remote = Field(description="The project's remote, whose `base` is always set")
    setup: str = ""
    checks: dict[str, str] = Field({}, description="Commands by name, which a commit must pass to be published")
    env: dict[str, str] = Field({}, repr=False)
    mounts: list[str] = Field([], description="Host folders, absolute or from `~/`, to mount read-only in place")
    network: bool | list[str] = Field(True, description="A list narrows agents' own. False admits only `setup`")
    published: str | None = Field(None, description="The channel's last pushed commit. A new clone resumes its branch")
