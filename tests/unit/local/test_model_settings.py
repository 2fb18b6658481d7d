import pytest
from langchain.chat_models import base

from rillet.local import model_settings
from rillet.local.model_settings import (
    BEDROCK_ENDPOINT,
    BEDROCK_TOKEN,
    describe_model,
    get_bedrock_endpoint,
    get_model_warnings,
)


def test_providers_are_those_of_init_chat_model():
    assert set(base._BUILTIN_PROVIDERS) == model_settings._PROVIDERS


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("gpt-6-luna", {}, "gpt-6-luna at OpenAI"),
        ("llama3:8b", {"OPENAI_BASE_URL": "http://a:b@host/v1?key=c"}, "llama3:8b at host/v1"),
        ("anthropic:x", {"OPENAI_BASE_URL": "http://unused"}, "anthropic:x"),
        ("bedrock:x", {}, "bedrock:x at Amazon Bedrock"),
        (
            "bedrock:x",
            {BEDROCK_TOKEN: "key"},
            f"bedrock:x at Amazon Bedrock, with the API key in {BEDROCK_TOKEN}",
        ),
    ],
)
def test_description_names_the_endpoint_without_credentials(model, settings, expected):
    assert describe_model({"RILLET_MODEL": model} | settings) == expected


@pytest.mark.parametrize("name", ["RILLET_MODEL", "RILLET_FALLBACK_MODEL"])
def test_model_and_fallback_are_both_checked(name):
    assert get_model_warnings({name: "gpt-6-luna"}) == []
    [warning] = get_model_warnings({name: "gpt-4.1-mini"})
    assert "2027-01-14" in warning
    [warning] = get_model_warnings({name: "bedrock:x"})
    assert BEDROCK_TOKEN in warning
    assert get_model_warnings({name: "bedrock:x", BEDROCK_TOKEN: "key"}) == []


def test_bedrock_endpoint_is_aws_only_with_a_key_and_no_override():
    assert get_bedrock_endpoint({}, "eu-west-1") == {}
    assert get_bedrock_endpoint({BEDROCK_TOKEN: "key", BEDROCK_ENDPOINT: "x"}, "eu-west-1") == {}
    assert get_bedrock_endpoint({BEDROCK_TOKEN: "key"}, "eu-west-1") == {
        BEDROCK_ENDPOINT: "https://bedrock-runtime.eu-west-1.amazonaws.com"
    }
