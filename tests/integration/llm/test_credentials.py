import time
import uuid

import boto3
import pytest

from rillet.errors import RilletError
from rillet.model.factory import create_model
from rillet.settings import Settings
from rillet.testing import Reply, ScriptedModel


@pytest.fixture
def secret():
    client, name = boto3.client("secretsmanager"), uuid.uuid4().hex
    client.create_secret(Name=name)
    return name, lambda value: client.put_secret_value(SecretId=name, SecretString=value)


def get_keys(server):
    return [headers.get("authorization") for headers in server.headers]


@pytest.mark.parametrize("suffix", ["", "/", "/chat/completions", "/responses"])
def test_settings_reach_the_request(scripted_model, suffix):
    settings = Settings(
        base_url=scripted_model.url + suffix, api_key="one", max_output_tokens=50, temperature=0
    )
    create_model(settings).invoke("Hi")
    (body,) = scripted_model.requests
    assert (body["max_tokens"], body["temperature"]) == (50, 0)
    assert get_keys(scripted_model) == ["Bearer one"]


def test_secret_set_later_is_used_immediately(scripted_model, secret):
    name, store = secret
    model = create_model(Settings(base_url=scripted_model.url, model_key_secret=name))
    model.invoke("Hi")
    store("first\n")
    model.invoke("Hi")
    assert get_keys(scripted_model) == [None, "Bearer first"]


def test_rotated_key_is_used(scripted_model, secret, monkeypatch):
    monkeypatch.setattr("rillet.aws._SECRET_MAX_AGE_SECONDS", 0.01)
    name, store = secret
    store("first")
    model = create_model(Settings(base_url=scripted_model.url, model_key_secret=name))
    store("second")
    time.sleep(0.02)
    model.invoke("Hi")
    assert get_keys(scripted_model) == ["Bearer second"]


def test_missing_key_is_reported_by_the_call(scripted_model, secret, monkeypatch):
    monkeypatch.setattr("rillet.llm.client.OPENAI_URL", scripted_model.url)
    for settings, fix in [
        (Settings(), "OPENAI_API_KEY"),
        (Settings(model_key_secret=secret[0]), "RILLET_MODEL_KEY_SECRET"),
    ]:
        model = create_model(settings)
        with pytest.raises(RilletError, match=f"has no key.*{fix}"):
            model.invoke("Hi")
    assert scripted_model.requests == []


@pytest.mark.parametrize("key", ["“pasted”", "two\nlines"])
def test_non_ascii_key_is_reported(scripted_model, key):
    with pytest.raises(RilletError, match="OPENAI_API_KEY"):
        create_model(Settings(base_url=scripted_model.url, api_key=key)).invoke("Hi")


def test_fallback_shares_key_only_with_same_provider(scripted_model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "one")
    scripted_model.respond = lambda body: "Hi" if body["model"] == "spare" else Reply(status=500)
    shared = {"base_url": scripted_model.url, "model_retries": 0, "fallback_model": "spare"}
    create_model(Settings(**shared)).invoke("Hi")
    with ScriptedModel() as other:
        for key in (None, "two"):
            settings = Settings(**shared, fallback_base_url=other.url, fallback_api_key=key)
            create_model(settings).invoke("Hi")
    assert get_keys(scripted_model)[:2] == ["Bearer one"] * 2
    assert get_keys(other) == [None, "Bearer two"]


def test_error_names_both_failed_models(scripted_model):
    scripted_model.script(Reply(status=401), Reply(status=404))
    model = create_model(Settings(base_url=scripted_model.url, fallback_model="spare"))
    with pytest.raises(RilletError, match=r"OPENAI_API_KEY.*failed too.*RILLET_FALLBACK_MODEL"):
        model.invoke("Hi")
