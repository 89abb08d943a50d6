"""How entries are drawn."""

import asyncio

from orchestra.actions.channels.channel_lock import entered
from orchestra.queries.channels.channel_state import scene_of
from orchestra.queries.channels.timeline import entries_after
from orchestra.web.channel.socket_frames import draw_entries
from orchestra.web.markdown_renderer import Renderer
from support.action_harness import ADA, CHANNEL


def test_automated_text_is_plain_and_cannot_pose_as_a_note(stage):
    def post(act):
        with entered(act, ADA, CHANNEL) as room:
            room.post("system", "system", "**@ada** <img src=x> https://example.com #room", source="<b>ci</b>")

    stage.open().do(post)
    entries, _ = stage.read(entries_after, 0, 100)
    scene = stage.read(scene_of, stage.actions.drafts, stage.now, ["system"])
    html = asyncio.run(draw_entries(Renderer(), scene, entries))
    assert ">**@ada** &lt;img src=x&gt; https://example.com #room</p>" in html
    assert "&lt;b&gt;ci&lt;/b&gt;" in html
    assert ">automated<" in html
    assert 'class="note' not in html
