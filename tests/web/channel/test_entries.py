"""How entries are drawn."""

import asyncio

from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.queries.channels.channel_state import channel_state_of
from orchestra.queries.channels.timeline import entries_after
from orchestra.web.channel.socket_frames import draw_entries
from orchestra.web.markdown_renderer import Renderer
from support.action_harness import ADA, CHANNEL


def test_automated_text_is_plain_and_cannot_pose_as_a_note(harness):
    def post(ctx):
        with lock_channel_as(ctx, ADA, CHANNEL) as room:
            room.post("system", "system", "**@ada** <img src=x> https://example.com #room", source="<b>ci</b>")

    harness.open().do(post)
    entries, _ = harness.read(entries_after, 0, 100)
    state = harness.read(channel_state_of, harness.actions.drafts, harness.now, ["system"])
    html = asyncio.run(draw_entries(Renderer(), state, entries))
    assert '>**@ada** &lt;img src=x&gt; <a href="https://example.com"' in html
    assert ">https://example.com</a> #room</p>" in html
    assert "&lt;b&gt;ci&lt;/b&gt;" in html
    assert ">automated<" in html
    assert 'class="note' not in html
