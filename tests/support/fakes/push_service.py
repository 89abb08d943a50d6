"""A push service on loopback, and its browsers. It follows RFC 8291 and 8292 without the server's libraries."""

import base64
import hmac
import json
import os
import ssl
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat


def _encoded(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def _decoded(text):
    return base64.urlsafe_b64decode(text + "==")


def _point(raw):
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), raw)


def _hkdf(salt, secret, info, length):
    return hmac.digest(hmac.digest(salt, secret, "sha256"), info + b"\x01", "sha256")[:length]


@dataclass
class Device:
    endpoint: str
    server_key: str
    key: ec.EllipticCurvePrivateKey = field(default_factory=lambda: ec.generate_private_key(ec.SECP256R1()))
    auth: bytes = field(default_factory=lambda: os.urandom(16))
    # What the service answers, each a status and headers, before it takes pushes again.
    upsets: list = field(default_factory=list)
    # The headers and the token's claims of each request, and each notification that was taken.
    requests: list = field(default_factory=list)
    shown: list = field(default_factory=list)

    @property
    def public(self):
        return self.key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)

    @property
    def subscription(self):
        keys = {"p256dh": _encoded(self.public), "auth": _encoded(self.auth)}
        return {"endpoint": self.endpoint, "expirationTime": None, "keys": keys}

    def claims(self, authorization):
        scheme, _, parameters = authorization.partition(" ")
        given = dict(each.strip().split("=") for each in parameters.split(","))
        assert (scheme, given["k"]) == ("vapid", self.server_key)
        header, claims, signature = given["t"].split(".")
        assert json.loads(_decoded(header)) == {"typ": "JWT", "alg": "ES256"}
        r, s = (int.from_bytes(half) for half in (_decoded(signature)[:32], _decoded(signature)[32:]))
        _point(_decoded(given["k"])).verify(
            encode_dss_signature(r, s), f"{header}.{claims}".encode(), ec.ECDSA(SHA256())
        )
        return json.loads(_decoded(claims))

    def decrypted(self, body):
        assert len(body) <= 4096
        salt, sender, record = body[:16], body[21 : 21 + body[20]], body[21 + body[20] :]
        shared = self.key.exchange(ec.ECDH(), _point(sender))
        secret = _hkdf(self.auth, shared, b"WebPush: info\0" + self.public + sender, 32)
        key = _hkdf(salt, secret, b"Content-Encoding: aes128gcm\0", 16)
        padded = AESGCM(key).decrypt(_hkdf(salt, secret, b"Content-Encoding: nonce\0", 12), record, None).rstrip(b"\0")
        assert padded.endswith(b"\x02")
        return json.loads(padded[:-1])


def certify_localhost(path):
    """Writes a key and its self-signed certificate, which is for the name alone and for no address."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=localhost"),
        datetime.now(UTC),
    )
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    signed = unsigned.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False).sign(key, SHA256())
    path.write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + signed.public_bytes(Encoding.PEM)
    )
    return path


class PushService(ThreadingHTTPServer):
    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.devices = f"http://127.0.0.1:{self.server_port}", {}
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            self.socket, self.url = (
                tls.wrap_socket(self.socket, server_side=True),
                f"https://localhost:{self.server_port}",
            )
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def device(self, server_key):
        path = f"/push/{len(self.devices)}"
        self.devices[path] = Device(self.url + path, server_key)
        return self.devices[path]

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        device, body = self.server.devices[self.path], self.rfile.read(int(self.headers["Content-Length"]))
        claims = device.claims(self.headers["Authorization"])
        assert (claims["aud"], self.headers["Content-Encoding"]) == (self.server.url, "aes128gcm")
        assert self.server.url.endswith(f"//{self.headers['Host']}")
        device.requests.append(dict(self.headers) | claims)
        status, headers = device.upsets.pop(0) if device.upsets else (201, {})
        if status == 201:
            device.shown.append(device.decrypted(body))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
