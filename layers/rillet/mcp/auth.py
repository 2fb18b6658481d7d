"""Authentication to an MCP server, with a bearer token or AWS Signature Version 4."""

import re
from collections.abc import AsyncGenerator
from functools import cached_property

import botocore.session
import httpx2
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError

from rillet import aws
from rillet.mcp.protocol import NotExecutedError

type AuthFlow = AsyncGenerator[httpx2.Request, httpx2.Response]


class BearerTokenAuth(httpx2.Auth):
    """A token from Secrets Manager, cached until the server rejects it."""

    def __init__(self, secret_id: str, used_tokens: list[str]) -> None:
        self._secret_id = secret_id
        self._used_tokens = used_tokens
        self._token = ""

    async def async_auth_flow(self, request: httpx2.Request) -> AuthFlow:
        token = self._token or await self._fetch_token()
        request.headers["Authorization"] = f"Bearer {token}"
        response = yield request
        if response.status_code in (401, 403) and (rotated := await self._fetch_token()) != token:
            request.headers["Authorization"] = f"Bearer {rotated}"
            yield request

    async def _fetch_token(self) -> str:
        try:
            secret = await aws.call_operation(
                "secretsmanager", "get_secret_value", SecretId=self._secret_id
            )
        except (BotoCoreError, ClientError) as error:
            raise NotExecutedError(
                "has a token_secret that cannot be read; check that the secret exists "
                "and that the agent's role may read it"
            ) from error
        match = re.fullmatch(
            r"\s*(?:[Bb]earer\s+)?(?!\{)([!-~]+)\s*", secret.get("SecretString", "")
        )
        if not match:
            raise NotExecutedError("has a token_secret that is not one token as plain text")
        self._token = match[1]
        if self._token not in self._used_tokens:
            self._used_tokens.append(self._token)
        return self._token


class RoleAuth(httpx2.Auth):
    """Signs with the agent's role, for a Function URL whose AuthType is AWS_IAM."""

    async def async_auth_flow(self, request: httpx2.Request) -> AuthFlow:
        try:
            await aws.run_in_thread(lambda: self._sign_request(request))
        except BotoCoreError as error:
            raise NotExecutedError("needs AWS credentials for sigv4, but found none") from error
        yield request

    @cached_property
    def _session(self) -> botocore.session.Session:
        return botocore.session.get_session()

    def _sign_request(self, request: httpx2.Request) -> None:
        match = re.search(r"\.lambda-url\.([a-z0-9-]+)\.on\.", request.url.host)
        region = match[1] if match else self._session.get_config_variable("region")
        credentials = self._session.get_credentials()
        if not credentials or not region:
            raise BotoCoreError
        signed = AWSRequest(request.method, str(request.url), data=request.content)
        SigV4Auth(credentials.get_frozen_credentials(), "lambda", region).add_auth(signed)
        request.headers.update(dict(signed.headers.items()))
