"""A provider's SDK is kept out of garbage collection."""

import sys

from orchestra.host.runners.model import client, connection


def test_the_heap_is_frozen_only_by_a_client_that_imported_something(monkeypatch):
    frozen = []
    monkeypatch.setattr(connection.gc, "freeze", lambda: frozen.append(True))
    monkeypatch.setattr(connection, "_located", lambda settings, _: settings)
    monkeypatch.setattr(client, "Client", lambda *_: monkeypatch.setitem(sys.modules, "an_sdk", sys))
    for _ in range(3):
        connection._load_client(None, None)
    assert frozen == [True]
