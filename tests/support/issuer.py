"""A local OpenID Connect issuer with real keys. `python -m tests.support.issuer` prints its URL.

Its login form takes any username and groups, and it redirects only to localhost.
"""

import base64
import contextlib
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

LOGIN_FORM = """<!doctype html><html lang="en"><title>Sign in</title><form method="post">
<label>Username <input name="username" required autofocus></label>
<label>Groups <input name="groups"></label>
<button>Sign in</button></form></html>"""


class Issuer:
    def __init__(self, audience="rillet", algorithm="RS256", lifetime=3600):
        self.audience = audience
        self.lifetime = lifetime
        self.requests = []  # Paths, in order.
        self.outage = None  # An HTTP status to respond with, or "hang".
        self.discovery = {}  # Overrides fields of the discovery document.
        self.keys = []  # The public keys that it publishes.
        self._codes, self._sessions = {}, {}
        self._closed = threading.Event()
        self.rotate(algorithm=algorithm)

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.issuer = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def rotate(self, keep_old=False, algorithm="RS256"):
        """Sign with a new key from now on. Unpublish the old keys unless `keep_old` is set."""
        if algorithm == "EdDSA":
            self._key = ed25519.Ed25519PrivateKey.generate()
        elif algorithm == "ES256":
            self._key = ec.generate_private_key(ec.SECP256R1())
        else:
            self._key = rsa.generate_private_key(65537, 2048)
        self._algorithm, self.key_id = algorithm, secrets.token_hex(8)
        public_key = jwt.get_algorithm_by_name(algorithm).to_jwk(
            self._key.public_key(), as_dict=True
        )
        public_key |= {"kid": self.key_id, "alg": algorithm, "use": "sig"}
        self.keys = [*self.keys, public_key] if keep_old else [public_key]

    def token(self, sub="ann", groups=(), headers=None, **claims):
        """Return a signed token. A claim or header whose value is None is omitted."""
        now = int(time.time())
        defaults = {"iss": self.url, "aud": self.audience, "iat": now, "exp": now + self.lifetime}
        claims = defaults | {"sub": sub, "groups": list(groups) or None} | claims
        headers = {"kid": self.key_id} | (headers or {})
        key = jwt.Key.load(self._key, self._algorithm)
        return jwt.encode(_drop_none(claims), key, self._algorithm, _drop_none(headers))

    def handle_request(self, method, path, query, form):
        """Return the status, the body and the redirect location."""
        self.requests.append(path)
        if self.outage == "hang":
            self._closed.wait()
            return 503, {}, None
        if self.outage:
            return self.outage, "Service unavailable", None
        match method, path:
            case "OPTIONS", _:
                return 200, {}, None
            case "GET", "/.well-known/openid-configuration":
                return 200, self._build_discovery_document() | self.discovery, None
            case "GET", "/keys":
                return 200, {"keys": self.keys}, None
            case _, "/authorize":
                return self._authorize(query, form)
            case "POST", "/token":
                return self._exchange_grant(form)
            case "GET", "/logout" if _is_local(
                redirect_uri := query.get("post_logout_redirect_uri")
            ):
                return 302, "", _append_query(redirect_uri, state=query.get("state"))
        return 404, {"error": "not_found"}, None

    def _build_discovery_document(self):
        return {
            "issuer": self.url,
            "jwks_uri": f"{self.url}/keys",
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "end_session_endpoint": f"{self.url}/logout",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": [self._algorithm],
            "code_challenge_methods_supported": ["S256"],
        }

    def _authorize(self, query, form):
        required = {"client_id": self.audience, "response_type": "code"}
        required["code_challenge_method"] = "S256"
        if not (required.items() <= query.items() and _is_local(query.get("redirect_uri"))):
            return 400, {"error": "invalid_request", "required": required}, None
        redirect_uri, state = query["redirect_uri"], query.get("state")
        if query.get("prompt") == "none":
            return 302, "", _append_query(redirect_uri, error="login_required", state=state)
        if not form.get("username"):
            return 200, LOGIN_FORM, None
        self._codes[code := secrets.token_urlsafe()] = query | form
        return 302, "", _append_query(redirect_uri, code=code, state=state)

    def _exchange_grant(self, form):
        if form.get("grant_type") == "refresh_token":
            login = self._sessions.pop(form.get("refresh_token"), None)
        else:
            login = self._codes.pop(form.get("code"), {})
            verifier_hash = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
            expected = {
                "code_challenge": base64.urlsafe_b64encode(verifier_hash).decode().rstrip("="),
                "redirect_uri": form.get("redirect_uri"),
            }
            login = login if expected.items() <= login.items() else None
        if not login or form.get("client_id") != self.audience:
            return 400, {"error": "invalid_grant"}, None
        self._sessions[refresh_token := secrets.token_urlsafe()] = login
        name, groups = login["username"], login.get("groups", "").replace(",", " ").split()
        tokens = {
            "access_token": self.token(name, groups, jti=secrets.token_hex(8)),
            "id_token": self.token(name, groups, nonce=login.get("nonce"), name=name),
            "refresh_token": refresh_token,
            "token_type": "Bearer",
            "expires_in": self.lifetime,
            "scope": login.get("scope", "openid"),
        }
        return 200, tokens, None


class _Handler(BaseHTTPRequestHandler):
    def send_reply(self):
        url = urlsplit(self.path)
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status, body, location = self.server.issuer.handle_request(
            self.command, url.path, dict(parse_qsl(url.query)), dict(parse_qsl(form))
        )
        is_page = isinstance(body, str)
        content = (body if is_page else json.dumps(body)).encode()
        headers = {
            "Content-Type": "text/html; charset=utf-8" if is_page else "application/json",
            "Content-Length": len(content),
            "Access-Control-Allow-Origin": self.headers.get("Origin"),
            "Access-Control-Allow-Headers": "authorization, content-type",
            "Cache-Control": "no-store",
            "Location": location,
        }
        with contextlib.suppress(ConnectionError):  # A client may disconnect during an outage.
            self.send_response(status)
            for name, value in _drop_none(headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_OPTIONS = send_reply

    def log_message(self, *_):
        pass


def _drop_none(fields):
    return {name: value for name, value in fields.items() if value is not None}


def _is_local(url):
    return urlsplit(url or "").hostname in ("127.0.0.1", "localhost")


def _append_query(url, **fields):
    return f"{url}{'&' if '?' in url else '?'}{urlencode(_drop_none(fields))}"


if __name__ == "__main__":
    import argparse

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audience", default="rillet", help="also the client id")
    parser.add_argument("--lifetime", type=int, default=3600, help="token lifetime in seconds")
    with Issuer(**vars(parser.parse_args())) as issuer, contextlib.suppress(KeyboardInterrupt):
        print(issuer.url, flush=True)
        threading.Event().wait()
