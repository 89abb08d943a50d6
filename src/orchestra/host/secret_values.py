"""The secrets that come with a generation's order, or that its programs get from the host."""

from orchestra.core.secret_values import passwords_in, secrets_among, secrets_of_project
from orchestra.git.credentials import spellings
from orchestra.host.sandbox.environment import PROXIES, configured, from_host
from orchestra.protocol.messages import StartGeneration
from orchestra.protocol.programs import Program


def configured_secrets(order: StartGeneration) -> list[str]:
    programs = [program for program in (order.runner, *order.mcp_servers.values()) if isinstance(program, Program)]
    found = [secret for program in programs for secret in secrets_among(configured(program))]
    found += [secret for server in order.mcp_servers.values() for secret in secrets_among(server.headers)]
    for project in order.projects:
        found += [*spellings(project.remote), *secrets_of_project(project.env)]
    return found + [password for address in from_host(PROXIES).values() for password in passwords_in(address)]
