"""Verifies a bearer token, and returns its principal."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import TypeAdapter, ValidationError

from rillet import aws
from rillet.api.auth.jwks import (
    FRESH_SECONDS,
    RETRY_SECONDS,
    AuthenticationUnavailableError,
    Jwk,
    JwksCache,
    is_secure_url,
)
from rillet.errors import AuthenticationError
from rillet.identity import Principal
from rillet.settings import Settings
from rillet.telemetry import logger

# Never "none" or an HMAC, which would take a public key for a shared secret.
_KEY_TYPES = {
    **dict.fromkeys(("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"), "RSA"),
    **dict.fromkeys(("ES256", "ES384", "ES512"), "EC"),
    "EdDSA": "OKP",
}
_CLOCK_SKEW_SECONDS = 30
_MAX_TOKEN_LENGTH = 32_768


class TokenVerifier:
    """`clock` ages the cached keys. It is the wall clock, which also runs while Lambda freezes."""

    def __init__(
        self,
        settings: Settings,
        local_groups: Iterable[str] = (),
        *,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._local_principal = Principal(
            "local", frozenset({settings.auditor_group, *local_groups})
        )
        self._issuer = (settings.jwt_issuer or "").rstrip("/")
        self._keys = JwksCache(self._issuer, clock)
        self._audience: str | None = None
        self._audience_attempted_at = float("-inf")
        self._audience_lock = asyncio.Lock()

    async def authenticate(
        self, authorization_header: str | None, local_user_header: str | None = None
    ) -> Principal:
        """`local_user_header` selects the user only on a local host that has no issuer."""
        if not self._issuer and self._settings.local:
            return (
                _parse_local_user(local_user_header) if local_user_header else self._local_principal
            )
        self._check_settings()
        scheme, _, token = (authorization_header or "").strip().partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise AuthenticationError(
                "Sign in, and send `Authorization: Bearer <token>`.", has_token=False
            )
        claims = await self._verify_token(token.strip())
        return Principal(claims["sub"], self._parse_groups(claims), claims)

    async def get_client_config(self) -> dict[str, str] | None:
        """Return the OIDC settings of the page, or None if there is no issuer."""
        if not self._issuer:
            return None
        self._check_settings()
        return {
            "issuer": self._settings.jwt_issuer or "",
            "client_id": self._settings.oidc_client_id or await self._get_expected_audience(),
            "scope": self._settings.oidc_scope,
        }

    def _check_settings(self) -> None:
        if not self._issuer:
            fix = "Set RILLET_JWT_ISSUER to your OpenID Connect issuer."
        elif not is_secure_url(self._issuer):
            fix = "Set RILLET_JWT_ISSUER to a URL that starts with https://."
        elif not self._settings.jwt_audience and not self._settings.jwt_audience_parameter:
            fix = "Set RILLET_JWT_AUDIENCE, or a token for any other app would be accepted."
        else:
            return
        raise AuthenticationError(
            f"Sign-in is not set up, so every call is refused. {fix}", has_token=False
        )

    async def _verify_token(self, token: str) -> dict[str, Any]:
        import jwt

        try:
            if len(token) > _MAX_TOKEN_LENGTH or not token.isascii():
                raise jwt.DecodeError
            header = jwt.get_unverified_header(token)
        except jwt.PyJWTError, RecursionError:
            raise AuthenticationError(
                "The token is not a JWT. Send the one from signing in."
            ) from None
        algorithm = header.get("alg")
        if not isinstance(algorithm, str) or algorithm not in _KEY_TYPES:
            raise AuthenticationError(
                f"The token must be signed with one of {', '.join(_KEY_TYPES)}."
            )
        # Concurrent, because on a cold start each is a round trip.
        keys, audience = await asyncio.gather(
            self._keys.get_keys(header.get("kid")), self._get_expected_audience()
        )
        claims = self._decode_token(token, algorithm, keys)
        # Cognito's access tokens name the app in `client_id`.
        from_cognito = claims.get("token_use") == "access"
        audiences = _parse_string_list(claims.get("aud"))
        if from_cognito or "aud" not in claims:
            audiences += _parse_string_list(claims.get("client_id"))
        if audience not in audiences:
            raise AuthenticationError(
                "The token is for another app than RILLET_JWT_AUDIENCE names."
            )
        if not claims["sub"]:
            raise AuthenticationError("The token names no user in `sub`.")
        return claims

    def _decode_token(self, token: str, algorithm: str, keys: list[Jwk]) -> dict[str, Any]:
        import jwt

        for key in keys:
            if key.get("kty") != _KEY_TYPES[algorithm] or key.get("alg", algorithm) != algorithm:
                continue
            try:
                return jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    algorithms=[algorithm],
                    issuer=[self._issuer, f"{self._issuer}/"],
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "iss", "sub"], "verify_aud": False},
                )
            except jwt.ExpiredSignatureError:
                raise AuthenticationError("The token has expired. Sign in again.") from None
            except jwt.InvalidSignatureError:
                continue
            except jwt.InvalidTokenError as error:
                raise AuthenticationError(f"The token is not valid: {error}.") from None
            except jwt.PyJWTError, ValueError, TypeError:
                continue  # One unusable key must not spoil the issuer's others.
        raise AuthenticationError("The token was not signed by a key of the issuer. Sign in again.")

    def _parse_groups(self, claims: dict[str, Any]) -> frozenset[str]:
        path = self._settings.jwt_groups_claim
        if not path:
            return frozenset(_parse_string_list(claims.get("cognito:groups", claims.get("groups"))))
        if path in claims:  # Auth0's claims are URLs, with dots of their own.
            return frozenset(_parse_string_list(claims[path]))
        value: Any = claims
        for segment in path.split("."):
            value = value.get(segment) if isinstance(value, dict) else None
        return frozenset(_parse_string_list(value))

    async def _get_expected_audience(self) -> str:
        if self._settings.jwt_audience:
            return self._settings.jwt_audience
        async with self._audience_lock:
            # Reread periodically, because a deployment can replace the client id.
            max_age = FRESH_SECONDS if self._audience else RETRY_SECONDS
            if self._clock() - self._audience_attempted_at >= max_age:
                name = self._settings.jwt_audience_parameter
                self._audience = await _read_parameter(name) or self._audience
                self._audience_attempted_at = self._clock()
        if not self._audience:
            raise AuthenticationUnavailableError(
                "the parameter in RILLET_JWT_AUDIENCE_PARAMETER cannot be read."
            )
        return self._audience


def _parse_local_user(header: str) -> Principal:
    try:
        return TypeAdapter(Principal).validate_json(header)
    except ValidationError:
        example = '{"id": "ana", "groups": ["managers"]}'
        raise AuthenticationError(f"X-Rillet-User must be JSON such as {example}.") from None


async def _read_parameter(name: str | None) -> str | None:
    def read_value() -> str:
        return str(aws.get_client("ssm").get_parameter(Name=name)["Parameter"]["Value"]).strip()

    try:
        return await asyncio.wait_for(asyncio.to_thread(read_value), 8)
    except (TimeoutError, BotoCoreError, ClientError) as error:
        logger.warning("Could not read the sign-in audience from %s: %r", name, error)
        return None


def _parse_string_list(claim: object) -> list[str]:
    return [
        name for name in (claim if isinstance(claim, list) else [claim]) if isinstance(name, str)
    ]
