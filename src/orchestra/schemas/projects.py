"""API models for projects, workspaces and hosts."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, field_validator, model_validator

from orchestra.core import limits
from orchestra.core.errors import FieldError
from orchestra.core.projects.checks import MOST_CHECKS, NAME_CHARS
from orchestra.core.projects.forges import ForgeKind, ForgeSetting, forge_of
from orchestra.core.projects.remotes import check_base, check_source
from orchestra.core.types import CheckoutState, WorkspaceState
from orchestra.protocol.programs import Argument, Variable, WebAddress
from orchestra.schemas.fields import (
    Handle,
    Handles,
    InputModel,
    NetworkList,
    NewProjectName,
    Prose,
    Storable,
    not_blank,
)
from orchestra.schemas.requests import Changes
from orchestra.schemas.views import View


def _mount(path: str) -> str:
    path = path.strip().rstrip("/")
    if not path.startswith(("/", "~/")) or ".." in path.split("/"):
        raise ValueError("must be a folder's absolute path, or start with ~/")
    return path


def _fault(field: str, cause: str) -> FieldError:
    return FieldError(f"{field}: {cause}", field, cause)


def _check_names(checks: dict[str, str]) -> dict[str, str]:
    tidy = {" ".join(name.split()): command for name, command in checks.items()}
    if not all(0 < len(name) <= NAME_CHARS and name.isprintable() for name in tidy):
        raise ValueError(f"each needs a name of 1 to {NAME_CHARS} printable characters")
    if len(tidy) < len(checks):
        raise ValueError("two of them have the same name")
    return tidy


CheckCommand = Annotated[Prose, Field(max_length=limits.COMMAND_CHARS), AfterValidator(not_blank)]
ProjectNetwork = Annotated[
    Annotated[bool, Tag("<switch>")] | Annotated[NetworkList, Tag("<list>")],
    Discriminator(lambda network: "<list>" if isinstance(network, list) else "<switch>"),
]


class ProjectSpec(InputModel):
    name: NewProjectName
    source: Annotated[str, Field(max_length=2000), AfterValidator(check_source)]
    base: Annotated[str, Field(max_length=200), AfterValidator(check_base)] | None = Field(
        None, description="A branch; by default the remote's own"
    )
    credential: Storable | None = Field(
        None, max_length=20_000, repr=False, description="A token, user:token or private SSH key. Never returned"
    )
    setup: Prose = Field("", max_length=limits.COMMAND_CHARS, description="Runs once in each new checkout")
    checks: Annotated[dict[str, CheckCommand], AfterValidator(_check_names)] = Field(
        {}, max_length=MOST_CHECKS, description="Commands by name, which a commit must pass before it is published"
    )
    env: dict[Variable, Argument | None] = Field(
        {}, repr=False, max_length=100, description="Returned as null. A null keeps the stored value"
    )
    mounts: list[Annotated[Storable, Field(max_length=1000), AfterValidator(_mount)]] = Field([], max_length=20)
    network: ProjectNetwork = Field(
        True, description="A list narrows its agents' `network`. If false, only `setup` can use the network"
    )
    users: Handles | None = Field(None, description="The humans who may add it to a channel; by default all")
    forge: ForgeSetting | None = Field(None, description="Where pull requests are opened; by default it is detected")
    forge_api: WebAddress | None = Field(None, description="The forge's API, if it is not at its usual address")
    github_api: WebAddress | None = Field(None, description="The same as `forge_api`, with `forge` set to `github`")
    check_on: Handle | None = Field(None, description="The host that checks `source`, if the server cannot reach it")

    @field_validator("credential", "base", "forge_api", "github_api", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: Any) -> Any:
        return (value.replace("\r\n", "\n").strip() or None) if isinstance(value, str) else value

    @field_validator("forge", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return (value.strip().lower() or None) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _names_one_forge(self) -> Self:
        if self.github_api and (self.forge_api or self.forge not in (None, "github", "none")):
            raise _fault("github_api", "must be removed, since the forge is set another way")
        if self.forge != "none" and (self.forge or self.forge_api) and forge_of(self, None) is None:
            if self.forge:
                raise _fault("forge_api", "is required, because the repository's address does not lead to a forge")
            raise _fault("forge", "is required, because the API's address does not say which forge it is")
        return self


class ProjectView(View):
    """A git repository that agents work on. Only admins see more than its name, base, network and users."""

    name: str
    base: str
    network: bool | list[str]
    users: list[str] | None
    source: str | None = None
    has_credential: bool | None = None
    setup: str | None = None
    checks: dict[str, str] | None = None
    env: dict[str, None] | None = None
    mounts: list[str] | None = None
    forge: ForgeSetting | None = None
    forge_api: str | None = None
    github_api: str | None = None
    effective_forge: ForgeKind | None = Field(None, description="The forge in use, whether stated or detected")
    effective_forge_api: str | None = None
    check_on: str | None = None


class ProjectChanges(Changes):
    """The fields of a project to change. A null resets a field to its default."""

    spec = ProjectSpec
    view = ProjectView


class CheckoutView(View):
    project: str
    branch: str
    base: str
    state: CheckoutState | None = Field(description="Null until an agent's turn starts to clone it")
    output: str = Field(description="The tail of what `setup` wrote, or why the clone failed")
    published: str | None = Field(description="The newest commit that was pushed")
    pull_request: str | None


class WorkspaceView(View):
    state: WorkspaceState | None = Field(description="Null if the channel has no workspace yet, or no longer has one")
    host: str | None
    host_id: str | None
    online: bool
    left: list[str] = Field(description="For a `kept` workspace, what deleting it would lose")
    checkouts: list[CheckoutView]


class Move(InputModel):
    host_id: Storable | None = Field(None, max_length=64, description="By default, any host in its agents' pool")


class NewHost(InputModel):
    name: Handle


class HostToken(View):
    name: str
    token: str = Field(description="The token, which is shown only this once")
    command: str
