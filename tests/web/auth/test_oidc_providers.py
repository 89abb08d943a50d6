"""Sign-up by domain, against a stand-in that sends the claims which Google, Okta and Microsoft Entra document."""

import html
import json
import re
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from support.installation import Installation

ADDRESS = {"email": "ada@example.com"}
VERIFIED = ADDRESS | {"email_verified": True}
KEY = RSAKey.generate_key(2048, auto_kid=True)


class Provider(BaseHTTPRequestHandler):
    """Gives the server's `answers` by path."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answers[self.path]
        self.send_response(503 if answer is None else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def site(tmp_path_factory, provider):
    settings = {"ISSUER": provider.url, "CLIENT_ID": "orchestra", "SIGN_UP": "example.com, example.net"}
    variables = {f"ORCHESTRA_OIDC_{name}": value for name, value in settings.items()}
    with closing(Installation(tmp_path_factory.mktemp("providers"), **variables)) as installation:
        installation.start("--no-host").human("root", admin=True)
        yield installation
        assert "Traceback" not in installation.log


@pytest.fixture
def sign_in(site, provider, access, fresh):
    issuer, subject = provider.url, fresh("subject")

    def sign_in(in_token, in_userinfo=None):
        """Without `in_userinfo`, that endpoint is down."""
        endpoints = {f"{name}_endpoint": f"{provider.url}/{name}" for name in ("authorization", "token", "userinfo")}
        provider.answers = {
            "/.well-known/openid-configuration": {"issuer": issuer, "jwks_uri": f"{provider.url}/keys", **endpoints},
            "/keys": {"keys": [KEY.as_dict(private=False)]},
            "/userinfo": in_userinfo and {"sub": subject} | in_userinfo,
        }
        visitor = access(site)
        page = visitor.http.post("/sign-in/oidc", data={"csrf": visitor.csrf("/sign-in")}).text
        asked = dict(parse_qsl(urlsplit(html.unescape(re.search(r'content="0; url=(.*?)"', page)[1])).query))
        now = int(time.time())
        claims = {"iss": issuer, "sub": subject, "aud": "orchestra", "iat": now, "exp": now + 600} | in_token
        id_token = jwt.encode({"alg": "RS256", "kid": KEY.kid}, claims | {"nonce": asked["nonce"]}, KEY)
        provider.answers["/token"] = {"access_token": "dummy", "token_type": "Bearer", "id_token": id_token}
        answer = visitor.http.get("/sign-in/oidc/callback", params={"code": "1", "state": asked["state"]})
        return "signed in" if visitor.is_signed_in else answer.text

    return sign_in


@pytest.mark.parametrize(
    ("in_token", "in_userinfo", "outcome"),
    [
        # Google
        (VERIFIED | {"hd": "example.com"}, None, "signed in"),
        (VERIFIED | {"hd": "example.org"}, None, "not managed by an organisation"),
        (ADDRESS | {"hd": "example.com", "email_verified": False}, None, "is verified"),
        # Okta
        (ADDRESS, VERIFIED, "signed in"),
        (ADDRESS, ADDRESS | {"email_verified": False}, "is verified"),
        (ADDRESS, VERIFIED | {"email": "ada@example.org"}, "not in a domain"),
        (ADDRESS, VERIFIED | {"sub": "another"}, "could not be verified"),
        ({"email_verified": True}, ADDRESS, "is verified"),
        (ADDRESS, None, "cannot be reached"),
        # Entra
        (ADDRESS | {"xms_edov": True}, None, "signed in"),
        (ADDRESS | {"xms_edov": "1"}, None, "signed in"),
        (ADDRESS | {"xms_edov": False}, None, "is verified"),
        (ADDRESS | {"preferred_username": "ada@example.com"}, ADDRESS, "is verified"),
    ],
)
def test_each_provider_vouches_for_a_domain_by_its_own_rule(sign_in, in_token, in_userinfo, outcome):
    assert outcome in sign_in(in_token, in_userinfo)


def test_someone_who_has_an_account_signs_in_while_userinfo_is_down(sign_in):
    assert sign_in(ADDRESS, VERIFIED) == sign_in(ADDRESS) == "signed in"
