"""An agent's limits on memory, processes and disk, shared by crew files, the API and the link."""

from pydantic import Field

from orchestra.protocol.programs import Strict


class ResourceLimits(Strict):
    """Limits for all of an agent's programs in one channel. The host fills in an unset one from its machine's size."""

    memory_mb: int | None = Field(None, ge=16, le=2**24)
    processes: int | None = Field(None, ge=8, le=2**22)
    disk_mb: int | None = Field(None, ge=1, le=2**30)
