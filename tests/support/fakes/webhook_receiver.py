"""A server on loopback that takes webhooks."""

import base64
import hmac
import json
from collections import deque

from support.fakes.git_server import Handler, Loopback


class Receiver(Loopback):
    def __init__(self):
        super().__init__(_Handler)
        # The headers and body of each, and the statuses to answer with before 200.
        self.requests, self.upsets = [], deque()

    @property
    def payloads(self):
        return [json.loads(body) for _, body in self.requests]

    def is_signed_with(self, secret):
        headers, body = self.requests[-1]
        signed = ".".join([headers["webhook-id"], headers["webhook-timestamp"], body.decode()]).encode()
        offered = base64.b64decode(headers["webhook-signature"].removeprefix("v1,"))
        return offered == hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")


class _Handler(Handler):
    def do_POST(self):
        status = self.server.upsets.popleft() if self.server.upsets else 200
        self.server.requests.append((self.headers, self.body()))
        self.send_response(status)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass
