"""`send --wait` follows its work from one connection to the next."""

import httpx2
import pytest

from orchestra.cli import send
from orchestra.core.errors import Invalid


def events_from(monkeypatch, *answers):
    """Each answer is a status, or the `seq` of a stream's one event. Also returns the cursors asked for."""
    waiting, cursors = iter(answers), []

    def answer(request):
        cursors.append(request.url.params["after"])
        if (each := next(waiting)) >= 400:
            return httpx2.Response(each, json={"detail": "no"}, headers={"Content-Type": "application/problem+json"})
        return httpx2.Response(200, text=f'data: {{"seq": {each}}}\n\n', headers={"Content-Type": "text/event-stream"})

    monkeypatch.setattr(send.time, "sleep", lambda _: None)
    return send._events(httpx2.Client(base_url="http://127.0.0.1", transport=httpx2.MockTransport(answer)), 0), cursors


def test_it_goes_on_from_its_cursor_after_a_proxy_or_a_node_said_that_it_was_away(monkeypatch):
    events, cursors = events_from(monkeypatch, 1, 502, 503, 504, 2, 404)
    assert [next(events), next(events)] == [{"seq": 1}, {"seq": 2}]
    with pytest.raises(Invalid):
        next(events)
    assert cursors == ["0", "1", "1", "1", "1", "2"]


def test_it_gives_up_in_the_end(monkeypatch):
    monkeypatch.setattr(send, "_RECONNECT_S", -1)
    with pytest.raises(Invalid):
        next(events_from(monkeypatch, 503)[0])
