"""A client that sends exactly what it is told to, and reads only when asked."""

import socket
from base64 import b64encode
from contextlib import suppress

from support.installation import TIMEOUT_S

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": b64encode(bytes(16)).decode(),
}


def narrow_connection(port):
    """The kernel buffers so little of it that the server soon has to wait for its reader."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)
    client.settimeout(TIMEOUT_S)
    client.connect(("127.0.0.1", port))
    return client


def head(line, headers=None):
    lines = [f"{line} HTTP/1.1", *(f"{name}: {value}" for name, value in ({"Host": "test"} | (headers or {})).items())]
    return "\r\n".join([*lines, "", ""]).encode()


def frame_header(size, opcode=1):
    """Of a client's frame, with a mask that changes nothing."""
    length = bytes([0x80 | size]) if size < 126 else b"\xff" + size.to_bytes(8)
    return bytes([0x80 | opcode]) + length + bytes(4)


def read_until(client, ending=None):
    """With no `ending`, until the server hangs up."""
    received = bytearray()
    with suppress(ConnectionResetError):
        while not (ending and ending in received[-5000:]) and (piece := client.recv(4096)):
            received += piece
    return bytes(received)
