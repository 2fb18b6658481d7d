"""Builds the model that the settings describe."""

from contextlib import suppress
from functools import partial

from langchain_core.language_models import BaseChatModel

from rillet.errors import SetupError
from rillet.llm import client
from rillet.llm.credentials import KeySource
from rillet.llm.errors import ModelRequestError, SettingNames
from rillet.llm.providers import create_provider_model, parse_model_name
from rillet.model.chat import ChatModel
from rillet.settings import Settings


def create_model(settings: Settings) -> BaseChatModel:
    """Return the configured model, with its fallback. Blocks while it reads the key."""
    key = KeySource(
        settings.api_key, "OPENAI_API_KEY", settings.model_key_secret, "RILLET_MODEL_KEY_SECRET"
    )
    provider, model_name = parse_model_name(settings.model)
    if provider != "openai":
        return create_provider_model(settings, key)
    with suppress(ModelRequestError):  # This fills the cache. A model call reports the error.
        key.read_key()
    base_url = settings.base_url or client.OPENAI_URL
    return _bind_shared_options(settings)(
        model=model_name,
        base_url=base_url,
        api_key=key.api_key,
        use_responses_api=settings.model_api and settings.model_api == "responses",
        reasoning_effort=settings.reasoning_effort,
        send_reasoning=settings.send_reasoning,
        setting_names=SettingNames(key=key.description),
        fallback=_create_fallback(settings, base_url, key),
    )


def _create_fallback(
    settings: Settings, primary_url: str, primary_key: KeySource
) -> ChatModel | None:
    if not settings.fallback_model:
        return None
    provider, model_name = parse_model_name(settings.fallback_model)
    if provider != "openai":
        raise SetupError(
            f"RILLET_FALLBACK_MODEL must be OpenAI-compatible, got {settings.fallback_model!r}."
        )
    base_url = settings.fallback_base_url or primary_url
    is_same_provider = base_url.rstrip("/") == primary_url.rstrip("/")
    key = KeySource(
        settings.fallback_api_key,
        "RILLET_FALLBACK_API_KEY",
        settings.fallback_key_secret,
        "RILLET_FALLBACK_KEY_SECRET",
    )
    if key.api_key is None and is_same_provider:  # One provider's key never goes to another.
        key = primary_key
    names = SettingNames("RILLET_FALLBACK_MODEL", "RILLET_FALLBACK_BASE_URL", key.description)
    return _bind_shared_options(settings)(
        model=model_name,
        base_url=base_url,
        api_key=key.api_key,
        send_reasoning=settings.send_reasoning and is_same_provider,
        setting_names=names,
    )


def _bind_shared_options(settings: Settings) -> partial[ChatModel]:
    return partial(
        ChatModel,
        max_retries=settings.model_retries,
        stream_chunk_timeout=settings.model_stall_seconds,
        context_tokens=settings.context_tokens,
        max_completion_tokens=settings.max_output_tokens,
        temperature=settings.temperature,
    )
