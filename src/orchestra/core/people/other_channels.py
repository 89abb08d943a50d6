"""Decides whether a channel's agents may read another channel."""

from collections.abc import Collection, Mapping


def obstacle_to_reading(owner: str, is_admin: Mapping[str, bool], members_there: Collection[str]) -> str | None:
    """Returns why a channel's agents may not read another, or None. `is_admin` has each member of the first channel.

    What an agent reads it may repeat, so every member must be allowed to read it. The owner must also be a member
    there, because an admin who reads a channel from outside is audited, and an agent's reading would avoid that.
    """
    if owner not in members_there:
        return f"@{owner}, who owns this channel, is in no channel of that name"
    if outsiders := sorted(human for human, admin in is_admin.items() if not admin and human not in members_there):
        more = f" and {len(outsiders) - 1:,} more of this channel's members" if outsiders[1:] else ""
        return f"@{outsiders[0]}{more} may not read it"
    return None
