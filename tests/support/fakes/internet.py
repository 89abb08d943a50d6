"""Stand-ins for the outside, all on loopback: a web server, and an upstream proxy that leads made-up names to it."""

import datetime
import selectors
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.fakes.git_server import Handler, Loopback

PAGE = "the canteen opens at noon"


class WebServer(Loopback):
    """Answers with `files[path]`, a POST's own body, or `PAGE`."""

    def __init__(self, handler=None):
        super().__init__(handler or _WebHandler)
        self.port, self.address = self.server_port, f"127.0.0.1:{self.server_port}"
        self.files = {}
        # The request line and the headers of each request.
        self.requests = []

    def handle_error(self, *_):
        """Clients that hang up are part of the tests."""


class Internet(WebServer):
    """An upstream proxy. It answers plain HTTP itself, and leads each tunnel to the loopback port `tunnels_to`."""

    def __init__(self):
        super().__init__(_ProxyHandler)
        self.tunnels_to = None

    @property
    def hosts(self):
        return [headers["Host"] for _, headers in self.requests]

    def variables(self, credentials=""):
        return dict.fromkeys(["http_proxy", "https_proxy"], f"http://{credentials}{self.address}")


class _WebHandler(Handler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append((self.requestline, self.headers))
        kind, body = self.server.files.get(urlsplit(self.path).path, ("text/plain", self.body() or PAGE.encode()))
        self.answer(200, {"Content-Type": kind}, body)

    do_POST = do_GET


class _ProxyHandler(_WebHandler):
    def do_CONNECT(self):
        self.server.requests.append((self.requestline, self.headers))
        self.close_connection = True
        if self.server.tunnels_to is None:
            self.answer(403, {})
            return
        with socket.create_connection(("127.0.0.1", self.server.tunnels_to)) as far, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            _relay(self.connection, far)


def _relay(near, far):
    with selectors.DefaultSelector() as selector:
        selector.register(near, selectors.EVENT_READ, far)
        selector.register(far, selectors.EVENT_READ, near)
        while True:
            for key, _ in selector.select():
                if not (data := key.fileobj.recv(65536)):
                    return
                key.data.sendall(data)


class Tls:
    """A self-signed certificate for these names, in the file `path`."""

    def __init__(self, folder, *names):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        subject, day = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, names[0])]), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        builder = builder.add_extension(x509.SubjectAlternativeName([*map(x509.DNSName, names)]), critical=False)
        pem, private = serialization.Encoding.PEM, folder / "key.pem"
        self.path = folder / "certificate.pem"
        self.path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
        private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(self.path, private)

    def secure(self, server):
        """Makes a server that has had no connection yet speak TLS."""
        accept = server.get_request

        def get_request():
            connection, address = accept()
            return self._context.wrap_socket(connection, server_side=True), address

        server.get_request = get_request
        return server
