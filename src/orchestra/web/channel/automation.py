"""The page of a channel's schedules and webhooks. It only reads: its script writes through the API."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from starlette.responses import Response

from orchestra.api.operations import ApiCall
from orchestra.core.webhooks.conditions import lines_of
from orchestra.queries import webhooks
from orchestra.queries.access import ChannelAccess
from orchestra.queries.automation import format_minutes, schedules
from orchestra.queries.channels.send_preview import opens_threads
from orchestra.queries.directory import roster_of, secretary_of
from orchestra.schemas.cron import time_zones
from orchestra.store.rows import Reader
from orchestra.web.shell import Routes, page

route = Routes()


@route.page("/channels/{name}/automation")
async def automation(call: ApiCall, name: str) -> Response:
    now = call.now()
    return await page(
        call,
        "channel/automation.html",
        **await call.read_in(name, _read),
        lines_of=lines_of,
        relative=lambda time: _relative(time, now),
        local=lambda time, zone: f"{time.astimezone(ZoneInfo(zone)):%a %-d %b %Y, %H:%M}",
    )


def _read(db: Reader, access: ChannelAccess) -> dict[str, object]:
    secretary = secretary_of(access.channel)
    return {
        "access": access,
        "opens_threads": opens_threads(access.channel),
        "wakeable": [secretary] if secretary else [agent.handle for agent in roster_of(db, access.channel.id)],
        "schedules": schedules(db, access),
        "incoming": webhooks.incoming(db, access) if access.manages else [],
        "outgoing": webhooks.outgoing(db, access) if access.manages else [],
        "zones": time_zones().values(),
    }


def _relative(time: datetime, now: datetime) -> str:
    minutes = round(abs(time - now) / timedelta(minutes=1))
    # Beside days, minutes are noise.
    words = format_minutes(minutes if minutes < 24 * 60 else round(minutes / 60) * 60)
    return f"in {words}" if time > now else f"{words} ago"
