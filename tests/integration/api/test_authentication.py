import asyncio
import base64
import hashlib
import json
import subprocess
import sys
import time
import uuid
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import boto3
import httpx2
import jwt
import pytest

from rillet.api.auth import jwks
from rillet.api.auth.verifier import TokenVerifier
from rillet.api.errors import build_error_response
from rillet.errors import RequestError
from rillet.identity import Principal
from rillet.settings import Settings
from tests.support.issuer import Issuer

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def shared_issuer():
    with Issuer() as issuer:
        yield issuer


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def create_verifier(issuer, clock=time.time, **settings):
    settings = {"jwt_issuer": issuer.url, "jwt_audience": issuer.audience} | settings
    return TokenVerifier(Settings(**settings), clock=clock)


async def get_rejection(verifier, token, scheme="Bearer "):
    """Return the HTTP form of the error with which `verifier` rejects `token`."""
    with pytest.raises(RequestError) as caught:
        await verifier.authenticate(token and scheme + token)
    response = build_error_response(caught.value)
    problem = json.loads(response.body)
    return SimpleNamespace(
        status=response.status_code,
        code=problem["code"],
        message=problem["detail"],
        headers={k: v for k, v in response.headers.items() if not k.startswith("content-")},
    )


async def get_identity(verifier, header):
    principal = await verifier.authenticate(header)
    return Principal(principal.id, principal.groups)


def encode_base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@pytest.mark.parametrize("algorithm", ["RS256", "PS256", "ES256", "EdDSA"])
async def test_valid_token_yields_user_and_groups(algorithm):
    with Issuer(algorithm=algorithm) as issuer:
        principal = await get_identity(
            create_verifier(issuer), f"bearer  {issuer.token('ann', ['sales'])} "
        )
    assert principal == Principal("ann", frozenset({"sales"}))


@pytest.mark.parametrize(
    ("claims", "setting"),
    [
        ({"aud": None, "client_id": "rillet", "cognito:groups": ["sales"]}, None),
        ({"aud": "api", "token_use": "access", "client_id": "rillet", "groups": ["sales"]}, None),
        ({"aud": ["other", "rillet"], "groups": ["sales", 7]}, None),
        ({"headers": {"kid": None}, "groups": ["sales"]}, None),
        ({"roles": "sales", "groups": ["admins"]}, "roles"),
        ({"https://example.com/roles": ["sales"]}, "https://example.com/roles"),
        ({"realm_access": {"roles": ["sales"]}}, "realm_access.roles"),
    ],
)
async def test_issuer_specific_claims_are_parsed(shared_issuer, claims, setting):
    verifier = create_verifier(shared_issuer, jwt_groups_claim=setting)
    assert await get_identity(verifier, f"Bearer {shared_issuer.token(**claims)}") == Principal(
        "ann", {"sales"}
    )


@pytest.mark.parametrize(("in_setting", "in_token"), [("/", ""), ("", "/"), ("/", "/")])
async def test_trailing_slash_in_issuer_is_ignored(issuer, in_setting, in_token):
    issuer.discovery = {"issuer": issuer.url + in_token}
    verifier = create_verifier(issuer, jwt_issuer=issuer.url + in_setting)
    assert (
        await verifier.authenticate(f"Bearer {issuer.token(iss=issuer.url + in_token)}")
    ).id == "ann"


@pytest.mark.parametrize(
    ("claims", "expected_message"),
    [
        ({"exp": 1_000_000}, "expired"),
        ({"exp": None}, "exp"),
        ({"exp": "never"}, "exp"),
        ({"nbf": 99_999_999_999}, "not yet valid"),
        ({"iss": "https://other.example"}, "issuer"),
        ({"iss": "http"}, "issuer"),
        ({"iss": None}, "iss"),
        ({"aud": "rillet-other"}, "another app"),
        ({"aud": None}, "another app"),
        ({"aud": "other", "client_id": "rillet"}, "another app"),
        ({"aud": None, "client_id": "other", "token_use": "access"}, "another app"),
        ({"sub": None}, "sub"),
        ({"sub": ""}, "sub"),
        ({"sub": 7}, "Subject"),
    ],
)
async def test_invalid_claims_return_401(shared_issuer, claims, expected_message):
    rejection = await get_rejection(create_verifier(shared_issuer), shared_issuer.token(**claims))
    assert (rejection.status, rejection.code) == (401, "unauthorized")
    assert rejection.headers == {"www-authenticate": 'Bearer error="invalid_token"'}
    assert expected_message in rejection.message


async def test_invalid_signature_returns_401(shared_issuer, issuer):
    header, payload, signature = shared_issuer.token().split(".")
    claims = jwt.decode(shared_issuer.token(), options={"verify_signature": False})
    key_header = {"kid": shared_issuer.key_id}
    wrong_algorithm_header = encode_base64url(json.dumps({"alg": "ES256"} | key_header).encode())
    verifier = create_verifier(shared_issuer)
    for token in [
        issuer.token(iss=shared_issuer.url, headers=key_header),
        f"{header}.{shared_issuer.token('bob').split('.')[1]}.{signature}",
        f"{header}.{payload}.",
        jwt.encode(claims, None, "none", key_header),
        jwt.encode(claims, shared_issuer.keys[0]["n"], "HS256", key_header),
        f"{wrong_algorithm_header}.{payload}.{signature}",
    ]:
        assert (await get_rejection(verifier, token)).status == 401


async def test_malformed_token_is_rejected_without_fetch(issuer):
    verifier = create_verifier(issuer)
    headers = [b"[]", b"[" * 5000, b'{"alg": ["RS256"]}', b'{"alg": "RS256", "kid": {}}', b"\xff"]
    for token in [
        "x",
        "a.b.c",
        "é.\ud800.",
        "a" * 100_000,
        *(f"{encode_base64url(h)}.e30." for h in headers),
    ]:
        assert (await get_rejection(verifier, token)).status == 401
    for token in (None, "", "Bearer", "Basic YTpi", issuer.token()):
        assert (await get_rejection(verifier, token, "")).headers == {"www-authenticate": "Bearer"}
    assert issuer.requests == []


async def test_concurrent_requests_share_one_fetch(issuer):
    verifier, header = create_verifier(issuer), f"Bearer {issuer.token()}"
    await asyncio.gather(*(verifier.authenticate(header) for _ in range(20)))
    assert issuer.requests == ["/.well-known/openid-configuration", "/keys"]


async def test_unknown_key_ids_cause_one_refetch(issuer):
    verifier = create_verifier(issuer, Clock())
    for n in range(30):
        assert (await get_rejection(verifier, issuer.token(headers={"kid": f"k{n}"}))).status == 401
    assert issuer.requests.count("/keys") == 2


async def test_rotated_key_is_accepted_immediately(issuer):
    verifier, old = create_verifier(issuer, Clock()), issuer.token("old")
    await verifier.authenticate(f"Bearer {old}")
    issuer.rotate(keep_old=True)
    assert (await verifier.authenticate(f"Bearer {issuer.token('new')}")).id == "new"
    assert (await verifier.authenticate(f"Bearer {old}")).id == "old"


async def test_removed_key_is_rejected_after_cache_expiry(issuer):
    verifier, old = create_verifier(issuer, clock := Clock()), issuer.token()
    await verifier.authenticate(f"Bearer {old}")
    issuer.rotate()
    clock.now += jwks.FRESH_SECONDS
    assert (await get_rejection(verifier, old)).status == 401


async def test_invalid_key_in_key_set_is_skipped(issuer):
    issuer.keys[:0] = [{"kty": "RSA", "kid": issuer.key_id}, {"kty": "oct", "k": "AA"}]
    assert (await create_verifier(issuer).authenticate(f"Bearer {issuer.token()}")).id == "ann"


@pytest.mark.parametrize("outage", [500, 200, "hang"])
async def test_issuer_outage_returns_503_after_one_fetch(issuer, outage, monkeypatch):
    verifier = create_verifier(issuer, clock := Clock())
    issuer.outage = outage
    with monkeypatch.context() as patch:
        patch.setattr(jwks, "FETCH_TIMEOUT_SECONDS", 0.3)
        rejections = await asyncio.gather(
            *(get_rejection(verifier, issuer.token()) for _ in range(10))
        )
    assert {(error.status, error.headers["retry-after"]) for error in rejections} == {(503, "10")}
    assert len(issuer.requests) <= 1
    issuer.outage = None
    clock.now += jwks.RETRY_SECONDS
    assert (await verifier.authenticate(f"Bearer {issuer.token()}")).id == "ann"


async def test_cached_keys_are_used_during_outage_until_stale(issuer):
    verifier, token = create_verifier(issuer, clock := Clock()), issuer.token()
    await verifier.authenticate(f"Bearer {token}")
    issuer.outage = 503
    clock.now += jwks.FRESH_SECONDS
    for _ in range(5):
        assert (await verifier.authenticate(f"Bearer {token}")).id == "ann"
        clock.now += jwks.RETRY_SECONDS
    assert len(issuer.requests) == 3
    clock.now += jwks.STALE_SECONDS
    assert (await get_rejection(verifier, token)).status == 503


async def test_issuer_mismatch_in_discovery_returns_503(issuer):
    issuer.discovery = {"issuer": "https://other.example"}
    rejection = await get_rejection(create_verifier(issuer), issuer.token())
    assert rejection.status == 503
    assert "calls itself https://other.example" in rejection.message


def test_plain_http_is_accepted_only_for_loopback():
    urls = ["https://a.example", "http://localhost:1", "http://a.example", "a.example", "http://["]
    assert [jwks.is_secure_url(url) for url in urls] == [True, True, False, False, False]


async def test_audience_parameter_is_reread(shared_issuer, aws_endpoint):
    name, clock = f"/rillet/{uuid.uuid4().hex}", Clock()
    verifier = create_verifier(shared_issuer, clock, jwt_audience=None, jwt_audience_parameter=name)
    rejection = await get_rejection(verifier, shared_issuer.token())
    assert rejection.status == 503
    assert "RILLET_JWT_AUDIENCE_PARAMETER" in rejection.message
    ssm = boto3.client("ssm", endpoint_url=aws_endpoint)
    ssm.put_parameter(Name=name, Value="client-7", Type="String")
    clock.now += jwks.RETRY_SECONDS
    assert (
        await verifier.authenticate(f"Bearer {shared_issuer.token(aud='client-7')}")
    ).id == "ann"
    assert (await get_rejection(verifier, shared_issuer.token())).status == 401
    assert (await verifier.get_client_config())["client_id"] == "client-7"
    ssm.put_parameter(Name=name, Value="client-8", Type="String", Overwrite=True)
    clock.now += jwks.FRESH_SECONDS
    assert (await verifier.get_client_config())["client_id"] == "client-8"


async def test_local_host_without_issuer_has_default_user():
    verifier = TokenVerifier(Settings(local=True), local_groups=["sales"])
    assert await get_identity(verifier, None) == Principal("local", {"auditors", "sales"})
    assert await verifier.get_client_config() is None


async def test_local_host_with_issuer_requires_token(shared_issuer):
    assert (await get_rejection(create_verifier(shared_issuer, local=True), None)).status == 401


@pytest.mark.parametrize("setting", ["jwt_issuer", "jwt_audience"])
async def test_missing_setting_returns_401(shared_issuer, setting):
    rejection = await get_rejection(
        create_verifier(shared_issuer, **{setting: None}), shared_issuer.token()
    )
    assert rejection.status == 401
    assert f"RILLET_{setting.upper()}" in rejection.message


async def test_client_config_holds_oidc_settings(shared_issuer):
    config = await create_verifier(shared_issuer, oidc_client_id="page").get_client_config()
    assert config == {
        "issuer": shared_issuer.url,
        "client_id": "page",
        "scope": "openid email profile",
    }


async def test_tokens_from_pkce_login_and_refresh_are_accepted():
    command, root = [sys.executable, "-m", "tests.support.issuer"], Path(__file__).parents[3]
    process = await asyncio.create_subprocess_exec(*command, cwd=root, stdout=subprocess.PIPE)
    try:
        url = (await process.stdout.readline()).decode().strip()
        client_params = {"client_id": "rillet", "redirect_uri": "http://127.0.0.1/"}
        challenge = encode_base64url(hashlib.sha256(b"proof").digest())
        query = client_params | {"response_type": "code", "code_challenge_method": "S256"}
        async with httpx2.AsyncClient(base_url=url) as http:

            async def log_in(code_verifier):
                response = await http.post(
                    "/authorize",
                    params=query | {"code_challenge": challenge},
                    data={"username": "mei", "groups": "sales"},
                )
                grant = dict(parse_qsl(urlsplit(response.headers["location"]).query))
                grant |= {"grant_type": "authorization_code", "code_verifier": code_verifier}
                return (await http.post("/token", data=client_params | grant)).json()

            assert await log_in("guess") == {"error": "invalid_grant"}
            first = await log_in("proof")
            grant = {"grant_type": "refresh_token", "refresh_token": first["refresh_token"]}
            second = (await http.post("/token", data=client_params | grant)).json()
        verifier = TokenVerifier(Settings(jwt_issuer=url, jwt_audience="rillet"))
        for tokens in (first, second):
            assert await get_identity(verifier, f"Bearer {tokens['access_token']}") == Principal(
                "mei", {"sales"}
            )
    finally:
        process.terminate()
        await process.wait()
