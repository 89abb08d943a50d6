"""Reads and renders the root message that a thread's page shows at its top."""

from dataclasses import replace

from markupsafe import Markup

from orchestra.core.people.permissions import Caller
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.channel_state import ChannelState
from orchestra.queries.channels.entries import MessageEntry
from orchestra.queries.channels.messages import quoted_by
from orchestra.queries.channels.thread_parts import root_message_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel
from orchestra.web.channel.socket_frames import draw_entries
from orchestra.web.markdown_renderer import Renderer


def root_entry_of(db: Reader, thread: Channel) -> MessageEntry:
    """Builds the entry of a thread's root message, without its turn, whose details belong to the channel's page."""
    root = root_message_of(db, thread)
    quoted = quoted_by(db, [root]).get(root.reply_to)
    return MessageEntry(f"message-{root.id}", root.seq, root.lane, root.author, root.created_at, root, quoted, None)


async def draw_root(renderer: Renderer, state: ChannelState, root: MessageEntry, reader: Caller) -> Markup:
    """Renders a root message for one of its thread's readers. `state` is the thread's, and must name the author."""
    in_home = replace(state, access=ChannelAccess(reader, state.home, None))
    return await draw_entries(renderer, in_home, [root], is_root=True)
