"""The table of what crew files have applied."""

from typing import Any, Literal

from sqlmodel import Field

from orchestra.store.columns import Table, json, word

Kind = Literal["agent", "channel", "project", "schedule"]


class AppliedSettings(Table, table=True):
    """What a crew file last set in one agent, channel, project or schedule.

    The row outlasts what it describes, which is how `apply` knows that this was deleted elsewhere.
    """

    __tablename__ = "applied_settings"

    kind: Kind = word(primary_key=True)
    # For a schedule, CHANNEL/NAME.
    name: str = Field(primary_key=True)
    # By field, as `core/crew_merge.py` records them: the items of lists, and digests of all else.
    base: dict[str, Any] = json()
