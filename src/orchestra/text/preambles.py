"""Builds an agent's system prompt from the sections in `templates/preambles/`."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateSyntaxError

from orchestra.bundled import TEMPLATES
from orchestra.core.errors import Invalid
from orchestra.core.names import did_you_mean
from orchestra.core.types import Role, Sandboxing
from orchestra.schemas.tools import TOOLS

SECTIONS = (
    "rules-{role}", "roster", "humans", "transcript", "workspace", "projects", "tools", "skills", "channel", "persona",
)  # fmt: skip
_BUILT_IN = TEMPLATES / "preambles"
_REMEMBERED = 256
_COME_AND_GO = frozenset(tool.name for tool in TOOLS if tool.works_on in ("crew", "tasks", "skills"))


@dataclass(frozen=True)
class Person:
    handle: str
    about: str = ""
    # For another agent: what it can do, such as "files" and "shell".
    abilities: tuple[str, ...] = ()


@dataclass(frozen=True)
class CheckoutFacts:
    name: str
    base: str
    branch: str
    # The folder and branch of the agent's own worktree, if it has one.
    own_folder: str = ""
    own_branch: str = ""


@dataclass(frozen=True)
class SkillFacts:
    name: str
    description: str
    version: int


@dataclass(frozen=True)
class Facts:
    """The template variables of every preamble section. Admins' overrides use them, so none may be renamed."""

    role: Role
    me: Person
    channel: str
    roster: tuple[Person, ...]
    secretary: str | None
    humans: tuple[Person, ...]
    owner: str
    tools: tuple[str, ...]
    goal: str = ""
    context: str = ""
    persona: str = ""
    is_coding_agent: bool = False
    sandbox: Sandboxing = "on"
    needs_approval: bool = True
    mcp_servers: tuple[str, ...] = ()
    projects: tuple[CheckoutFacts, ...] = ()
    has_network: bool = True
    # The `network` lists of the agent and of each project that has one. A host must be on all of them.
    network_lists: tuple[tuple[str, ...], ...] = (("public",),)
    permissions: tuple[str, ...] = ()
    # In a thread, `channel` is its parent's name, so that a channel's threads share a preamble that providers cache.
    is_thread: bool = False
    skills: tuple[SkillFacts, ...] = ()


class Preambles:
    def __init__(self, overrides: Path) -> None:
        self._overrides = overrides
        self._templates = Environment(
            loader=FileSystemLoader([overrides, _BUILT_IN], encoding="utf-8-sig"),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._rendered = lru_cache(_REMEMBERED)(self._render)
        self._files = self._look()

    def render(self, facts: Facts) -> str:
        """Renders the preamble for these facts.

        This runs before every turn, so it is cached: unless the overrides or the facts have changed, it only scans the
        overrides' folder.
        """
        if (files := self._look()) != self._files:
            self._templates.cache.clear()  # type: ignore[union-attr]
            self._rendered.cache_clear()
            self._files = files
        return self._rendered(facts)

    def session_key(self, facts: Facts) -> str:
        """Returns a hash of the preamble that ignores who is in the channel, and the agent's skills.

        A coding agent keeps its session for as long as this hash stays the same.
        """
        tools = tuple(name for name in facts.tools if name not in _COME_AND_GO)
        anyone = replace(facts, roster=(facts.me,), humans=(Person("human"),), owner="human", tools=tools, skills=())
        return hashlib.sha256(self.render(anyone).encode()).hexdigest()

    def check(self) -> None:
        """Refuses an override that is misnamed or cannot be rendered."""
        known = [path.name for path in _BUILT_IN.iterdir()]
        for path in sorted(self._overrides.glob("[!.]*")):
            misnamed = path.suffix.lower() == ".j2" or f"{path.name.partition('.')[0].lower()}.j2" in known
            if path.name not in known and misnamed and not path.name.endswith("~"):
                raise Invalid(f"{path} is not the name of a preamble section{did_you_mean(path.name.lower(), known)}")
        if not any(self._overrides.glob("*.j2")):
            return
        agent, human = Person("agent"), Person("human")
        roles: tuple[Role, ...] = ("peer", "secretary", "crew")
        for role in roles:
            secretary = None if role == "peer" else agent.handle
            self.render(Facts(role, agent, "channel", (agent,), secretary, (human,), human.handle, ()))

    def _look(self) -> set[tuple[str, str, int, int]]:
        files = set()
        for folder, folders, names in os.walk(self._overrides):
            # Skip hidden folders, such as the .git of overrides that are kept in a repository.
            folders[:] = [name for name in folders if not name.startswith(".")]
            for name in names:
                with suppress(OSError):
                    status = Path(folder, name).stat()
                    files.add((folder, name, status.st_mtime_ns, status.st_size))
        return files

    def _render(self, facts: Facts) -> str:
        others = tuple(agent for agent in facts.roster if agent.handle != facts.me.handle)
        values = vars(facts) | {"others": others, "place": "thread" if facts.is_thread else "channel"}
        sections = (self._section(f"{name.format(role=facts.role)}.j2", values) for name in SECTIONS)
        return "\n\n".join(filter(None, sections))

    def _section(self, name: str, values: dict[str, object]) -> str:
        try:
            return self._templates.get_template(name).render(values).strip()
        except TemplateSyntaxError as error:
            raise Invalid(f"the preamble section {name} is broken at line {error.lineno}: {error.message}") from None
        except UnicodeDecodeError:
            raise Invalid(f"the preamble section {name} is not UTF-8 text; save it as UTF-8") from None
        except Exception as error:  # An admin's template can raise anything.
            raise Invalid(f"the preamble section {name} is broken: {error}") from None
