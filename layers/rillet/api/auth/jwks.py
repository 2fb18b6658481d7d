"""The signing keys of an OIDC issuer, found by discovery and cached."""

import asyncio
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import urllib3

from rillet.errors import UnavailableError
from rillet.telemetry import logger

# Keys are fetched again at this age, so one that the issuer removed stops working by then.
FRESH_SECONDS = 300
# While the issuer is down, the keys that it last returned stay valid up to this age.
STALE_SECONDS = 24 * 3600
# Unknown key ids and failures cause no more than one fetch in this time.
RETRY_SECONDS = 10
FETCH_TIMEOUT_SECONDS = 4.0
# During an outage, a request that has its key waits for another attempt only this often.
_OUTAGE_SECONDS = 60

type Jwk = dict[str, Any]


def is_secure_url(url: str) -> bool:
    """Anyone who can alter the keys in transit can impersonate any user."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if parts.hostname in ("127.0.0.1", "localhost", "::1"):
        return parts.scheme in ("http", "https")
    return parts.scheme == "https" and bool(parts.hostname)


class AuthenticationUnavailableError(UnavailableError):
    def __init__(self, reason: str) -> None:
        message = f"Sign-in cannot be checked: {reason}"
        super().__init__("sign_in_unavailable", message, retry_after_seconds=RETRY_SECONDS)


class IssuerError(Exception):
    """The issuer is unreachable or misconfigured."""


async def fetch_discovery_document(issuer: str) -> Any:
    return await _fetch_json(f"{issuer.rstrip('/')}/.well-known/openid-configuration")


async def _fetch_json(url: str) -> Any:
    # urllib3 is loaded already, for botocore. With no retries it follows no redirect either.
    try:
        with urllib3.PoolManager(retries=False, timeout=FETCH_TIMEOUT_SECONDS) as http:
            response = await asyncio.to_thread(http.request, "GET", url)
        if response.status != 200:
            raise IssuerError(f"{url} answers {response.status}.")
        return response.json()
    except urllib3.exceptions.HTTPError:
        raise IssuerError("the issuer does not answer.") from None
    except ValueError:
        raise IssuerError("the issuer's response is not JSON.") from None


class JwksCache:
    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        self._url = url
        self._clock = clock
        self._keys: list[Jwk] = []
        self._jwks_url: str | None = None
        self._fetched_at = self._attempted_at = float("-inf")
        self._failure: str | None = None
        self._lock = asyncio.Lock()

    async def get_keys(self, key_id: str | None) -> list[Jwk]:
        """Return the keys that may have signed a token with this `kid`."""
        if self._clock() - self._fetched_at < FRESH_SECONDS and (
            keys := self._get_cached_keys(key_id)
        ):
            return keys
        async with self._lock:
            age, keys = self._clock() - self._fetched_at, self._get_cached_keys(key_id)
            if keys and age < FRESH_SECONDS:
                return keys
            if self._clock() - self._attempted_at >= (_OUTAGE_SECONDS if keys else RETRY_SECONDS):
                await self._refresh_keys()
        keys = self._get_cached_keys(key_id)
        if not keys and self._failure:
            raise AuthenticationUnavailableError(
                f"{self._failure} Try again, or check RILLET_JWT_ISSUER."
            )
        return keys

    def _get_cached_keys(self, key_id: str | None) -> list[Jwk]:
        if self._clock() - self._fetched_at >= STALE_SECONDS:
            return []
        return [key for key in self._keys if key_id in (None, key.get("kid"))]

    async def _refresh_keys(self) -> None:
        is_first_fetch = self._fetched_at == float("-inf")
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_SECONDS):
                self._jwks_url = self._jwks_url or self._get_jwks_url(
                    await fetch_discovery_document(self._url)
                )
                published = (await _fetch_json(self._jwks_url))["keys"]
                self._keys = [key for key in published if key.get("use", "sig") == "sig"]
        except TimeoutError:
            self._record_failure("the issuer does not answer.")
        except IssuerError as error:
            self._record_failure(str(error))
        except ValueError, LookupError, TypeError, AttributeError:
            self._record_failure("the issuer's response is not OpenID Connect.")
        else:
            self._fetched_at, self._failure = self._clock(), None
            if is_first_fetch:
                return  # A key that is rotated in just after a start need not wait.
        self._attempted_at = self._clock()

    def _get_jwks_url(self, document: dict[str, Any]) -> str:
        if document["issuer"].rstrip("/") != self._url:
            raise IssuerError(f"the issuer calls itself {document['issuer']}.")
        if not is_secure_url(document["jwks_uri"]):
            raise IssuerError("the issuer's keys are not served over HTTPS.")
        return str(document["jwks_uri"])

    def _record_failure(self, reason: str) -> None:
        logger.warning("Could not fetch the signing keys: %s", reason)
        self._failure, self._jwks_url = reason, None
