"""The LangChain chat model for OpenAI-compatible endpoints, on either API."""

import asyncio
import inspect
import json
import os
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import partial
from typing import Any, Self

import httpx2
from langchain_core.callbacks import BaseRunManager
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field, PrivateAttr, SecretStr, model_validator

from rillet.errors import RilletError, SetupError
from rillet.llm import transport
from rillet.llm.accumulator import ResponseAccumulator
from rillet.llm.capabilities import EndpointCapabilities, ModelApi, requires_responses_api
from rillet.llm.compat import ClientlessChatOpenAI, get_listeners
from rillet.llm.endpoint import CompletionRequest, ModelEndpoint
from rillet.llm.errors import ModelRequestError, SettingNames
from rillet.llm.listener import StreamCallbacks
from rillet.llm.retry_loop import MAX_DELAY_SECONDS
from rillet.llm.sync_bridge import iterate_blocking, iterate_callbacks, run_blocking
from rillet.llm.token_budget import get_context_tokens
from rillet.retry import Backoff

OPENAI_URL = "https://api.openai.com/v1"
# These configure the SDK clients, or request output that the message would not contain.
UNSUPPORTED_OPTIONS = (
    *("client", "async_client", "root_client", "root_async_client", "http_client"),
    *("http_socket_options", "include_response_headers", "logprobs", "top_logprobs"),
    *("use_previous_response_id", "context_management", "background", "audio"),
)


class OpenAICompatibleModel(ClientlessChatOpenAI):
    """Each call returns one complete, validated message or raises `RilletError`."""

    max_retries: int = 3
    stream_chunk_timeout: float | None = Field(default=60, exclude=True)
    backoff_seconds: float = 0.5
    context_tokens: int | None = None
    send_reasoning: bool = False
    fallback: OpenAICompatibleModel | None = Field(default=None, exclude=True)
    setting_names: SettingNames = Field(default=SettingNames(), exclude=True, repr=False)

    _endpoint: ModelEndpoint = PrivateAttr()

    @model_validator(mode="after")
    def configure_endpoint(self) -> Self:
        _check_options(vars(self) | self.model_kwargs)
        url = self.openai_api_base or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        url = url.strip().rstrip("/")
        self.openai_api_base = url.removesuffix("/chat/completions").removesuffix("/responses")
        if "openai_api_key" not in self.model_fields_set:
            self.openai_api_key = SecretStr(os.environ.get("OPENAI_API_KEY", ""))
        required_api: ModelApi | None = None
        if self.use_responses_api is not None:
            required_api = "responses" if self.use_responses_api else "chat_completions"
        effort_levels: Any = (self.profile or {}).get("reasoning_effort_levels", ())
        capabilities = EndpointCapabilities(
            required_api=required_api,
            output_limit_field="max_completion_tokens" if self.is_openai else "max_tokens",
            requires_reasoning_content=self.send_reasoning,
            tools_exclude_reasoning=requires_responses_api(self.model_name)
            and "none" in effort_levels,
            can_disable_reasoning=not effort_levels or "none" in effort_levels,
            accepts_stream_options=self.stream_usage is not False,
        )
        self._endpoint = ModelEndpoint(capabilities)
        return self

    @property
    def is_openai(self) -> bool:
        return self.openai_api_base == OPENAI_URL

    @classmethod
    def is_lc_serializable(cls) -> bool:
        return False  # It would be deserialized as a plain ChatOpenAI.

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return run_blocking(self._agenerate(messages, stop, run_manager, **kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        callbacks = _create_listener_callbacks(run_manager)
        message = await self._request_message(messages, callbacks, stop=stop, **kwargs)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        return iterate_blocking(self._astream(*args, **kwargs))

    def _astream(  # type: ignore[override]
        self, messages: list[BaseMessage], run_manager: object = None, **kwargs: Any
    ) -> AsyncGenerator[ChatGenerationChunk]:
        return iterate_callbacks(partial(self._produce_chunks, messages, kwargs))

    async def _produce_chunks(
        self,
        messages: list[BaseMessage],
        options: dict[str, Any],
        send_chunk: Callable[[ChatGenerationChunk], None],
    ) -> None:
        """LangChain's streams cannot retract text, so an error after the first text is final."""
        has_text = False

        def send_delta(text: str = "", **fields: Any) -> None:
            nonlocal has_text
            has_text = has_text or bool(text.strip())
            send_chunk(ChatGenerationChunk(message=AIMessageChunk(content=text, **fields)))

        def on_reasoning(delta: str) -> None:
            send_delta(additional_kwargs={"reasoning_content": delta})

        def on_retry(error: ModelRequestError, status: str) -> None:
            if has_text:
                raise error.to_public_error(self.setting_names) from None

        callbacks = StreamCallbacks(send_delta, on_reasoning, on_retry, lambda usage: None, None)
        message = await self._request_message(messages, callbacks, **options)
        send_delta(
            tool_call_chunks=[
                {"index": index, "id": c["id"], "name": c["name"], "args": json.dumps(c["args"])}
                for index, c in enumerate(message.tool_calls)
            ],
            response_metadata=message.response_metadata,
            usage_metadata=message.usage_metadata,
            chunk_position="last",
        )

    async def _request_message(
        self, messages: list[BaseMessage], callbacks: StreamCallbacks, **options: Any
    ) -> AIMessage:
        try:
            request = self._build_request(messages, **options)
            return await self._endpoint.request_completion(request, callbacks)
        except ModelRequestError as request_error:
            error = request_error.to_public_error(self.setting_names)
            if self.fallback is None or error.code == "input_filter":
                raise error from None
            callbacks.on_retry(request_error, "The model failed. Retrying with the fallback model.")
        try:
            return await self.fallback._request_message(messages, callbacks, **options)
        except RilletError as fallback_error:
            message = f"{error.message} The fallback model failed too: {fallback_error.message}"
            diagnostics = error.diagnostics or fallback_error.diagnostics
            raise RilletError(error.code, message, diagnostics=diagnostics) from None

    def _build_request(
        self, messages: list[BaseMessage], *, can_truncate_turn: bool = True, **options: Any
    ) -> CompletionRequest:
        body = self.build_chat_payload([], **options)
        del body["messages"]
        _check_options(body)
        use_responses = requires_responses_api(body["model"]) or self.prefers_responses_api(body)
        body |= body.pop("extra_body", None) or {}
        http_options = {
            "headers": {**(self.default_headers or {}), **(body.pop("extra_headers", None) or {})},
            "params": {**(self.default_query or {}), **(body.pop("extra_query", None) or {})},
            "timeout": body.pop("timeout", self.request_timeout) or httpx2.USE_CLIENT_DEFAULT,
        }
        schema_class: Any = body.get("response_format")
        if isinstance(schema_class, type):
            schema = {"name": schema_class.__name__, "schema": schema_class.model_json_schema()}  # type: ignore[attr-defined]
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return CompletionRequest(
            model=self,
            messages=messages,
            options={name: value for name, value in body.items() if value is not None},
            preferred_api="responses" if use_responses else "chat_completions",
            send=partial(self._post_body, http_options),
            max_retries=self.max_retries,
            backoff=Backoff(self.backoff_seconds, MAX_DELAY_SECONDS, jitter=0.25),
            context_tokens=self.context_tokens or get_context_tokens(self),
            can_truncate_turn=can_truncate_turn,
        )

    async def _post_body(
        self,
        http_options: dict[str, Any],
        path: str,
        body: dict[str, Any],
        response: ResponseAccumulator,
        handle_event: transport.EventHandler,
    ) -> None:
        headers = {"content-type": "application/json", "accept-encoding": "identity"}
        if key := await self._resolve_key():
            headers["authorization"] = f"Bearer {key}"
        if self.openai_organization:
            headers["openai-organization"] = self.openai_organization
        client = self.http_async_client or transport.get_shared_client(self.openai_proxy)
        try:
            request = client.build_request(
                "POST",
                f"{self.openai_api_base}/{path}",
                content=json.dumps(body, ensure_ascii=False).encode(errors="replace"),
                **http_options | {"headers": headers | http_options["headers"]},
            )
        except httpx2.InvalidURL:
            raise ModelRequestError("model_url") from None
        if request.url.scheme not in ("http", "https"):
            raise ModelRequestError("model_url")
        stall_seconds = self.stream_chunk_timeout or None
        try:
            await transport.stream_response(client, request, response, handle_event, stall_seconds)
        except ModelRequestError as error:
            # A short key is a placeholder for a local server, and may be an ordinary word.
            if len(key) >= 12 and (message := error.diagnostics.get("provider_message")):
                error.diagnostics["provider_message"] = message.replace(key, "[key]")
            raise

    async def _resolve_key(self) -> str:
        source = self.openai_api_key
        if callable(source):
            result = await asyncio.to_thread(source)
            key = await result if inspect.isawaitable(result) else result
        else:
            key = source.get_secret_value() if source else ""
        key = str(key).strip()
        if not key and self.is_openai:
            raise ModelRequestError("model_key_missing")
        if not (key.isascii() and key.isprintable()):
            raise ModelRequestError("model_key")
        return key


def _check_options(options: dict[str, Any]) -> None:
    names = [name for name in UNSUPPORTED_OPTIONS if options.get(name)]
    if options.get("n") not in (None, 1):
        names.append("n")
    if options.get("output_version") == "responses/v1":
        names.append("output_version")
    if names:
        raise SetupError(f"ChatModel does not support {', '.join(names)}. Use ChatOpenAI.")


def _create_listener_callbacks(run_manager: BaseRunManager | None) -> StreamCallbacks:
    def create_callback(method_name: str) -> Callable[[Any], None]:
        methods = [getattr(listener, method_name) for listener in get_listeners(run_manager)]
        run_id = run_manager and run_manager.run_id

        def notify_listeners(value: Any) -> None:
            for method in methods:
                method(run_id, value)

        return notify_listeners

    reset = create_callback("on_reset")
    return StreamCallbacks(
        on_text=create_callback("on_text_delta"),
        on_reasoning=create_callback("on_reasoning_delta"),
        on_retry=lambda error, status: reset(status),
        on_usage=create_callback("on_usage"),
        on_retract=lambda: reset(None),
    )
