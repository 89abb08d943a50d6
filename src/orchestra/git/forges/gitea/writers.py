"""Works out whether an account may push to a repository on Gitea.

Gitea tells only a repository's admins of another's permission, and even then leaves out teams whose access is set unit
by unit. Anyone may list the assignees, but those include the teams that only read, and only a team's members and the
organisation's owners may list its members. So this takes what the token can see, and never guesses.
"""

from collections.abc import Awaitable
from typing import TypeVar
from urllib.parse import quote

from orchestra.git.forges.client import ApiClient, ForgeFailed
from orchestra.git.forges.gitea import models
from orchestra.git.forges.gitea.pages import read_pages

T = TypeVar("T")

_ADMIN = ("admin", "owner")
_WRITE = ("write", *_ADMIN)


async def may_write(api: ApiClient, root: str, login: str) -> bool:
    """`root` is the repository's path in the API. Raises `ForgeFailed` if the token cannot see enough to tell."""
    path = f"{root}/collaborators/{quote(login, safe='')}/permission"
    stated = await unless_hidden(api.call("GET", path, models.Permission))
    if stated and stated.permission in _ADMIN:
        return True
    assignees, _ = await api.pages(f"{root}/assignees", models.User, {})
    if not _has(assignees, login):
        return False
    try:
        teams, _ = await api.pages(f"{root}/teams", models.Team, {})
    except ForgeFailed as failure:
        # A person's repository has no teams, so its assignees are its writers.
        if failure.status == 405:
            return True
        raise
    # Every repository has its organisation's owners. A list without them is only the part that the token may see.
    is_whole = any(team.permission == "owner" for team in teams)
    writing, reading = [team for team in teams if _pushes(team)], [team for team in teams if not _pushes(team)]
    # A team that may write only issues can give its members the permission `write` too.
    if stated and stated.permission == "write" and all(team.permission != "write" for team in reading):
        return True
    if is_whole and all([await _is_member(api, team, login) is False for team in reading]):
        return True
    # The stated permission has already ruled out the teams of admins.
    unseen = []
    for team in (team for team in writing if not (stated and team.permission in _ADMIN)):
        if is_member := await _is_member(api, team, login):
            return True
        unseen += [team.name] if is_member is None else []
    if stated and is_whole and not unseen:
        return False
    needed = ", ".join(team.name for team in writing if team.permission not in _ADMIN)
    raise ForgeFailed(
        f"{api.name} does not tell the token whether {login} may push. Make the token's account an admin of the "
        f"repository{needed and f' and a member of {needed}'}, and give the token the scope read:organization"
    )


async def unless_hidden(call: Awaitable[T]) -> T | None:
    try:
        return await call
    except ForgeFailed as failure:
        if failure.status in (403, 404):
            return None
        raise


async def _is_member(api: ApiClient, team: models.Team, login: str) -> bool | None:
    """Returns None if the token may not see. Asking about one member would give 404 for that too."""
    if (found := await unless_hidden(read_pages(api, f"/teams/{team.id}/members", models.User))) is None:
        return None
    members, is_whole = found
    return _has(members, login) or (False if is_whole else None)


def _pushes(team: models.Team) -> bool:
    return team.permission in _ADMIN or (team.units_map or {}).get("repo.code") in _WRITE


def _has(users: list[models.User], login: str) -> bool:
    return any(user.login.lower() == login.lower() for user in users)
