"""A stand-in for a model: streamed Chat Completions on loopback, which does as little as it can."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A piece of text, or any other delta, such as one with `tool_calls`.
Piece = str | dict[str, object]


def _event(delta: dict[str, object], finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "stand-in", "choices": [choice]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def stand_in_model(reply: Callable[[str], Iterable[Piece]]) -> Iterator[str]:
    """Gives its address. An agent's `base_url` is that and `/HANDLE`, and `reply` gives the pieces of its answer."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for piece in reply(self.path.split("/")[1]):
                self._write(_event({"role": "assistant", **({"content": piece} if isinstance(piece, str) else piece)}))
            self._write(_event({}, "stop") + b"data: [DONE]\n\n", then=b"0\r\n\r\n")

        def handle(self) -> None:
            # A host hangs up on a turn that is stopped.
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, format: str, *args: object) -> None:
            """Keeps the figures alone on the terminal."""

        def _write(self, chunk: bytes, then: bytes = b"") -> None:
            self.wfile.write(b"%x\r\n%b\r\n%b" % (len(chunk), chunk, then))

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
