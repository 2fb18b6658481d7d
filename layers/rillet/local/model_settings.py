"""Which model the local host's functions use, and how they authenticate to it."""

from collections.abc import Mapping

from rillet.llm.lifecycle import get_shutdown_warning

BEDROCK_TOKEN = "AWS_BEARER_TOKEN_BEDROCK"
BEDROCK_ENDPOINT = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
BEDROCK_CREDENTIALS_HINT = (
    "Local functions have dummy AWS credentials, so they cannot call Amazon Bedrock with your "
    f"profile or role. Set {BEDROCK_TOKEN} in .env to a Bedrock API key."
)
# The providers of LangChain's `init_chat_model`. A test compares the lists.
_PROVIDER_NAMES = (
    "anthropic anthropic_bedrock azure_ai azure_openai baseten bedrock bedrock_converse "
    "bedrock_mantle_anthropic bedrock_mantle_openai cohere deepseek fireworks "
    "google_anthropic_vertex google_genai google_vertexai groq huggingface ibm langsmith "
    "litellm meta mistralai nvidia ollama openai openrouter perplexity together upstage xai "
)
_PROVIDERS = frozenset(_PROVIDER_NAMES.split())
_MODEL_VARIABLES = ("RILLET_MODEL", "RILLET_FALLBACK_MODEL")

_OTHER_KEY_PREFIXES = ("google", "gemini", "mistral")
_MODEL_CLIENT_VARIABLES = {
    f"{provider.upper()}_{suffix}"
    for provider in (*(_PROVIDERS - {"langsmith"}), *_OTHER_KEY_PREFIXES)
    for suffix in ("API_KEY", "AUTH_TOKEN", "BASE_URL", "API_BASE", "API_URL")
} | {BEDROCK_TOKEN}


def has_model_client_settings(settings: Mapping[str, str]) -> bool:
    """Return whether `settings` give a key or an endpoint to any provider's client."""
    return any(settings.get(name) for name in _MODEL_CLIENT_VARIABLES)


def build_client_variables(provider: str, scripted_url: str, api_key: str) -> dict[str, str]:
    """Direct a provider's clients to a scripted model. LangChain prefers the second name."""
    if provider == "openai":
        urls = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), scripted_url)
    else:
        origin = scripted_url.removesuffix("/v1")
        urls = dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"), origin)
    return urls | {f"{provider.upper()}_API_KEY": api_key}


def get_provider(model: str) -> str | None:
    """Return the provider of a `provider:model` name, or None for a name such as `llama3:8b`."""
    prefix, separator, _ = model.strip().partition(":")
    return prefix if separator and prefix in _PROVIDERS else None


def get_bedrock_endpoint(settings: Mapping[str, str], region: str) -> dict[str, str]:
    """Return the variable that sends Bedrock requests to AWS, if there is an API key for them."""
    if BEDROCK_TOKEN not in settings or BEDROCK_ENDPOINT in settings:
        return {}
    return {BEDROCK_ENDPOINT: f"https://bedrock-runtime.{region}.amazonaws.com"}


def describe_graph_models(settings: Mapping[str, str]) -> str:
    """Describe the models of a LangGraph project, whose graphs create their own clients."""
    if "RILLET_DEMO" in settings:
        return (
            "OFFLINE DEMO: OpenAI and Anthropic clients reach a scripted model. For a real "
            "model, set its provider's API key in .env."
        )
    names = sorted(_MODEL_CLIENT_VARIABLES & settings.keys())
    return f"the graphs' own, with {', '.join(names) or 'no API key'}"


def describe_model(settings: Mapping[str, str]) -> str:
    """Return the model's name and endpoint, without any credentials in the URL."""
    if "RILLET_DEMO" in settings:
        return (
            "OFFLINE DEMO: a scripted model and sample weather. For a real model, set "
            "OPENAI_API_KEY, OPENAI_BASE_URL or RILLET_MODEL=provider:model in .env."
        )
    model = settings.get("RILLET_MODEL", "the default")
    if _is_bedrock(model):
        url = settings.get(BEDROCK_ENDPOINT, "Amazon Bedrock")
    elif get_provider(model) in (None, "openai"):
        url = settings.get("OPENAI_BASE_URL", "OpenAI")
    else:
        return model
    has_token = _is_bedrock(model) and BEDROCK_TOKEN in settings
    credentials = f", with the API key in {BEDROCK_TOKEN}" if has_token else ""
    return f"{model} at {url.rpartition('@')[2].partition('?')[0]}{credentials}"


def get_model_warnings(settings: Mapping[str, str]) -> list[str]:
    """Return the warnings for the model and its fallback: shutdown dates, missing credentials."""
    models = [settings[name] for name in _MODEL_VARIABLES if settings.get(name)]
    warnings = [warning for model in models if (warning := get_shutdown_warning(model))]
    if any(map(_is_bedrock, models)) and BEDROCK_TOKEN not in settings:
        warnings.append(BEDROCK_CREDENTIALS_HINT)
    return warnings


def _is_bedrock(model: str) -> bool:
    return "bedrock" in (get_provider(model) or "")
