"""Builds the third-party model that `RILLET_MODEL=provider:model` names."""

import math
import os
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from pydantic import ValidationError

from rillet.errors import RilletError, SetupError
from rillet.llm.compat import PROVIDER_MODULES
from rillet.llm.credentials import KeySource
from rillet.llm.errors import ModelRequestError, SettingNames
from rillet.llm.transport import REASONING_TIMEOUT_FACTOR
from rillet.settings import Settings

_OPENAI_ONLY_SETTINGS = ("model_api", "send_reasoning", "fallback_model")


def parse_model_name(value: str) -> tuple[str, str]:
    """Return the provider and the model. In `llama3:8b`, the prefix is not a provider."""
    provider, separator, model_name = value.partition(":")
    if not separator or provider not in PROVIDER_MODULES:
        return "openai", value
    if not model_name:
        raise SetupError(f"A model must have the form provider:model, got {value!r}.")
    return provider, model_name


def create_provider_model(settings: Settings, key_source: KeySource) -> BaseChatModel:
    provider, model_name = parse_model_name(settings.model)
    module = PROVIDER_MODULES[provider]
    if find_spec(module) is None:
        package = module.replace("_", "-")
        raise SetupError(
            f"RILLET_MODEL={settings.model} needs the package {package}. Add the line `{package}` "
            "to layers/agent/requirements.txt, and install it in your environment."
        )
    for name in _OPENAI_ONLY_SETTINGS:
        if getattr(settings, name):
            raise SetupError(
                f"RILLET_{name.upper()} applies only to OpenAI-compatible models, but "
                f"RILLET_MODEL is {settings.model}. Unset it."
            )
    if provider == "bedrock":  # Converse is the one Bedrock API with tools for every model.
        provider = "bedrock_converse"

    options: dict[str, Any] = {
        "temperature": settings.temperature,
        "max_tokens": settings.max_output_tokens,
        "reasoning_effort": settings.reasoning_effort,
    }
    if provider in ("anthropic", "bedrock_converse"):
        options["max_retries"] = settings.model_retries
        options["timeout"] = math.ceil(settings.model_stall_seconds * REASONING_TIMEOUT_FACTOR)
    if module != "langchain_aws":  # Bedrock signs requests with the function's role.
        options["api_key"] = _read_key(provider, key_source, is_demo=settings.demo)
    options = {name: value for name, value in options.items() if value is not None}
    try:
        model: BaseChatModel = init_chat_model(model_name, model_provider=provider, **options)
    except ValidationError as error:  # Its own text quotes the options, including the key.
        problems = (" ".join([*map(str, item["loc"]), item["msg"]]) for item in error.errors())
        raise SetupError(f"RILLET_MODEL={settings.model}: {'; '.join(problems)}") from None
    if settings.context_tokens:
        model.profile = {**(model.profile or {}), "max_input_tokens": settings.context_tokens}
    return model


def _read_key(provider: str, source: KeySource, *, is_demo: bool) -> str | None:
    """Return None to let the provider's client read its own variable."""
    if provider == "anthropic" and os.environ.get("ANTHROPIC_API_KEY"):
        return None
    if provider != "anthropic" or is_demo:
        source = replace(source, value=None)
    try:
        key = source.read_key()
    except ModelRequestError as error:
        raise error.to_public_error(SettingNames(key=source.description)) from None
    if provider == "anthropic" and not key:
        name = source.description if source.secret_id else "ANTHROPIC_API_KEY"
        raise RilletError("model_key_missing", f"The model has no key. Set {name}.")
    return key or None
