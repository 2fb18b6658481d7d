import zlib

import pytest

from rillet.crypto import Key
from rillet.store.errors import UnreadableItemError
from tests.integration.store.backend import KEY, generate_text

NAMESPACE = ("memories", "user-ana")
NEW_KEY = Key(b"n" * 32)


def test_table_holds_no_plaintext_namespace_key_or_value(store, backend):
    store.put(NAMESPACE, "ana@example.com", {"text": "allergic to peanuts"})
    store.put(NAMESPACE, "large", {"text": "peanuts", "padding": generate_text(20_000)})
    items = backend.scan_items()
    kinds = {item["SK"]["S"].partition("#")[0] for item in items}
    assert kinds == {"KEY", "CHILD", "ITEM", "PART", "VECTOR"}
    for term in ("memories", "user-ana", "example.com", "peanuts", "padding"):
        assert term not in repr(items)
    for item in items:
        with pytest.raises(zlib.error):
            zlib.decompress(item.get("body", {}).get("B", b""))
    with pytest.raises(UnreadableItemError):
        backend.create_store(keys=[NEW_KEY]).search(())


def test_ciphertext_copied_to_another_item_does_not_decrypt(store, backend):
    store.put(("ana",), "k", {"text": "a"})
    store.put(("bob",), "k", {"text": "b"})
    first, second = backend.scan_items("ITEM#")
    backend.client.put_item(TableName=backend.table, Item=first | {"body": second["body"]})
    with pytest.raises(UnreadableItemError):
        store.search(())


def test_old_key_is_unnecessary_once_its_items_are_rewritten(store, backend):
    store.put(NAMESPACE, "k", {"text": "tea"})
    rotated = backend.create_store(keys=[NEW_KEY, KEY])
    for item in rotated.search(("memories",)):
        rotated.put(item.namespace, item.key, item.value)
    [item] = backend.create_store(keys=[NEW_KEY]).search(("memories",), query="tea")
    assert item.value == {"text": "tea"}
    with pytest.raises(UnreadableItemError):
        store.get(NAMESPACE, "k")
