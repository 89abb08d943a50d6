"""The admins' pages for projects and hosts. They only read: their scripts write through the API."""

from starlette.responses import Response

from orchestra.api.operations import ApiCall
from orchestra.core.people.permissions import require_admin
from orchestra.queries import directory, projects
from orchestra.queries.hosts import pools
from orchestra.schemas.projects import ProjectView
from orchestra.web.shell import Routes, page

_NEW_PROJECT = ProjectView(name="", base="", network=True, users=None, setup="", checks={}, env={}, mounts=[])

route = Routes()


@route.page("/projects")
async def project_list(call: ApiCall) -> Response:
    require_admin(call.caller, "manage projects")
    channels = [access.channel for access in await call.read(directory.accesses_of, call.caller)]
    known = await call.read(projects.projects, call.caller)
    return await page(call, "admin/projects.html", projects=known, every_channel=channels)


@route.page("/new-project")
@route.page("/projects/{name}")
async def project_form(call: ApiCall, name: str = "") -> Response:
    require_admin(call.caller, "change projects" if name else "register projects")
    project = projects.project_view(await call.read(projects.project_named, name), call.caller) if name else None
    people = await call.read(directory.humans)
    return await page(call, "admin/project-form.html", project=project or _NEW_PROJECT, people=people)


@route.page("/hosts")
async def hosts(call: ApiCall) -> Response:
    require_admin(call.caller, "manage hosts")
    return await page(call, "admin/hosts.html", pools=await call.read(pools))
