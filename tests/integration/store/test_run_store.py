"""The store that a graph receives in a run: placeholders, embeddings and key rotation."""

import subprocess
import sys
import uuid

import boto3
import pytest

from rillet import Privacy, aws
from rillet.client.key_rotation import rotate_data_key
from rillet.graph.store import StoreProvider
from rillet.local.embeddings import embed_text
from rillet.local.model import ScriptedModel
from rillet.pii import Shield
from rillet.settings import Settings
from rillet.threads.data_keys import DataKeyProvider
from tests.integration.store.backend import DIMS

PRIVACY = Privacy(email="tokenize", phone="tokenize", credit_card="block")
EMAIL = "ana@example.com"


@pytest.fixture
def secret_id():
    client = boto3.client("secretsmanager")
    return client.create_secret(Name=uuid.uuid4().hex, SecretString="first")["ARN"]


@pytest.fixture
def embedded_texts():
    return []


@pytest.fixture
def open_store(backend, secret_id, embedded_texts, monkeypatch):
    """Return the store and the shield of a new thread in a new process."""
    get_client = aws.get_client
    monkeypatch.setattr(
        aws, "get_client", lambda name: backend.client if name == "dynamodb" else get_client(name)
    )

    def record_texts(texts):
        embedded_texts.extend(texts)
        return [embed_text(text, DIMS) for text in texts]

    def open_store(embed=record_texts, **settings):
        data_keys = DataKeyProvider(secret_id, allow_development_key=False)
        options = {"index": {"embed": embed, "dims": DIMS, "fields": ["text"]}}
        settings = Settings(table=backend.table, **settings)
        shield = Shield(PRIVACY, uuid.uuid4().bytes, {})
        return StoreProvider(settings, data_keys, PRIVACY, options).open_store(shield), shield

    return open_store


def test_placeholders_of_two_threads_address_the_same_real_data(open_store):
    (writer, writer_shield), (reader, reader_shield) = open_store(), open_store()
    written, read = (shield.protect(EMAIL, "input") for shield in (writer_shield, reader_shield))
    assert len({written, read, EMAIL}) == 3

    writer.put(("contacts", written), written, {"to": written, written: [f"cc {written}"]})

    item = reader.get(("contacts", read), read)
    assert (item.namespace, item.key) == (("contacts", EMAIL), EMAIL)
    assert item.value == {"to": EMAIL, EMAIL: [f"cc {EMAIL}"]}
    assert len(reader.search(("contacts", read), filter={"to": {"$eq": read}})) == 1
    assert reader.list_namespaces(suffix=(read,)) == [("contacts", EMAIL)]
    reader.delete(("contacts", read), read)
    assert writer.search(()) == []


def test_embedded_text_is_protected_and_stable_across_threads_and_rotation(
    open_store, embedded_texts, secret_id
):
    store, shield = open_store()
    store.put(("notes",), "k", {"text": shield.protect(f"Write to {EMAIL}", "input")})
    rotate_data_key(secret_id)
    store, shield = open_store()
    [item] = store.search(("notes",), query=shield.protect(f"Write to {EMAIL}", "input"))
    store.search(("notes",), query=f"Write to {EMAIL}")

    assert (item.value, item.score) == ({"text": f"Write to {EMAIL}"}, pytest.approx(1))
    [text] = set(embedded_texts)
    assert text.startswith("Write to <EMAIL_")


def test_value_detected_only_from_context_is_not_embedded(open_store, embedded_texts):
    store, shield = open_store()
    placeholder = shield.protect_json({"phone": "5550142"}, "input")["phone"]
    assert Shield(PRIVACY, b"key", {}).protect_for_model("5550142") == "5550142" != placeholder
    store.put(("notes",), "k", {"text": f"{placeholder}, card 4242 4242 4242 4242"})
    [text] = embedded_texts
    assert "5550142" not in text
    assert "4242 4242" not in text


def test_processes_on_both_sides_of_a_rotation_share_a_prefix(open_store, secret_id):
    earlier, _ = open_store()
    earlier.put(("users", "ana"), "first", {"text": "tea"})
    rotate_data_key(secret_id)
    open_store()[0].put(("users", "ana"), "second", {"text": "tea"})
    earlier.put(("users", "bob"), "third", {"text": "tea"})
    rotate_data_key(secret_id)
    for store in earlier, open_store()[0]:
        assert {item.key for item in store.search(("users",))} == {"first", "second", "third"}


def test_openai_embeddings_use_the_model_endpoint_and_split_long_text(open_store):
    with ScriptedModel() as model:
        store, _ = open_store("openai:text-embedding-3-small", base_url=model.url, api_key="key")
        store.put(("notes",), "long", {"text": "绿茶" * 3000})
        store.put(("notes",), "short", {"text": "red car"})
        results = store.search(("notes",), query="绿茶")
    assert (results[0].key, results[0].score) == ("long", pytest.approx(1, abs=1e-3))
    chunks = model.embedding_requests[0]["input"]
    assert "".join(chunks) == "绿茶" * 3000
    assert max(len(chunk.encode()) for chunk in chunks) <= 8000


def test_unused_store_is_never_imported_and_its_schema_needs_no_langchain():
    program = """
import sys
import rillet.store.options, rillet.store.schema
assert not [name for name in sys.modules if name.startswith(("langchain", "langgraph"))]
from rillet.graph.store import DataKeyProvider, Privacy, Settings, Shield, StoreProvider
data_keys = DataKeyProvider(None, allow_development_key=True)
StoreProvider(Settings(), data_keys, Privacy(), None).open_store(Shield(Privacy(), b"", {}))
print(sorted(name for name in sys.modules if name.startswith("rillet.store.")))
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.strip() == "['rillet.store.options', 'rillet.store.schema']"
