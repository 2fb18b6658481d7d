import asyncio
import zlib
from itertools import count
from pathlib import Path

import pytest
from botocore.exceptions import BotoCoreError

from rillet.checkpoint import DynamoDBSaver, Superseded, Unreadable
from rillet.checkpoint.compression import decompress
from rillet.crypto import Key
from tests.integration.checkpoint.builders import (
    CONFIG,
    build_chat_graph,
    build_config,
    build_input,
    generate_bytes,
    get_texts,
    list_values,
    put_checkpoint,
)
from tests.support.helpers import load_table_dump

KEY, WRONG_KEY = Key(b"k" * 32), Key(b"w" * 32)
parametrize_writers = pytest.mark.parametrize("exclusive", [False, True], ids=["shared", "writer"])


def get_key(_thread_id):
    return KEY


def write_encrypted(client, table, exclusive, write, thread_id="t"):
    async def write_exclusively():
        writer = await DynamoDBSaver(table, client=client).writer(thread_id, epoch=1, key=KEY)
        try:
            write(writer)
            await writer.flush()
        finally:
            await writer.close()

    if exclusive:
        asyncio.run(write_exclusively())
    else:
        write(DynamoDBSaver(table, client=client, get_key=get_key))


def assert_all_encrypted(items):
    entries = [item for item in items if "data" in item]
    assert entries
    for entry in entries:
        assert entry.keys() - {"epoch", "fence", "more", "snapshot"} == {
            "PK",
            "SK",
            "v",
            "nonce",
            "aes",
            "data",
        }
        with pytest.raises(zlib.error):
            decompress(entry["data"]["B"])
    assert "secret" not in repr(items)


@parametrize_writers
def test_encrypted_thread_stores_no_plaintext(dynamodb, table, create_saver, scan_items, exclusive):
    def run_turn(saver):
        config = CONFIG | {"metadata": {"note": "secret"}}
        build_chat_graph(saver).invoke(build_input("secret"), config)

    write_encrypted(dynamodb, table, exclusive, run_turn)

    assert_all_encrypted(scan_items())
    saver = create_saver(get_key=get_key)
    assert get_texts(build_chat_graph(saver)) == ["secret", "re: secret"]
    assert saver.get_tuple(CONFIG).metadata["note"] == "secret"


@pytest.mark.parametrize(
    ("key", "cause"), [(None, "no key was given"), (WRONG_KEY, "key is wrong")]
)
def test_missing_or_wrong_key_raises_unreadable_despite_cache(create_saver, scan_items, key, cause):
    keys = {"t": KEY}
    saver = create_saver(get_key=keys.get)
    put_checkpoint(saver, n="secret")
    stored_items = scan_items()
    for operation in (
        list_values,
        put_checkpoint,
        lambda saver: saver.prune(["t"]),
        lambda saver: asyncio.run(saver.writer("t", epoch=1, fence=True, key=key)),
    ):
        keys["t"] = KEY
        assert list_values(saver) == [{"n": "secret"}]
        keys["t"] = key
        with pytest.raises(Unreadable, match=cause):
            operation(saver)
    assert scan_items() == stored_items
    saver.delete_thread("t")
    assert scan_items() == []


def test_closed_writer_does_not_expose_thread_through_cache(saver):
    async def write_and_close():
        writer = await saver.writer("t", epoch=1, key=KEY)
        put_checkpoint(writer, n="secret")
        await writer.flush()
        await writer.close()

    asyncio.run(write_and_close())
    with pytest.raises(Unreadable, match="no key"):
        list_values(saver)


def test_saver_with_cached_plaintext_raises_after_encryption(saver, create_saver, scan_items):
    put_checkpoint(saver, n=1)
    put_checkpoint(create_saver(get_key=get_key), n=2)
    for operation in (put_checkpoint, list_values):
        with pytest.raises(Unreadable, match="no key"):
            operation(saver)
    assert_all_encrypted(scan_items())


def test_items_moved_to_another_thread_raise_unreadable(create_saver, scan_items, dynamodb, table):
    put_checkpoint(create_saver(get_key=get_key), n=1)
    for item in scan_items():
        dynamodb.put_item(TableName=table, Item=item | {"PK": {"S": "CHECKPOINT#other"}})
    with pytest.raises(Unreadable, match="corrupt"):
        list_values(create_saver(get_key=get_key), build_config("other"))


def test_copy_is_encrypted_with_target_key_and_can_be_pruned(create_saver, scan_items):
    saver = create_saver(get_key=KEY.derive)
    put_checkpoint(saver, put_checkpoint(saver, n=1), n="secret")
    saver.copy_thread("t", "copy")
    saver.prune(["copy"])
    reader = create_saver(get_key=lambda _: KEY.derive("copy"))
    assert list_values(reader, build_config("copy")) == [{"n": "secret"}]
    assert_all_encrypted(scan_items())


@parametrize_writers
def test_format_1_thread_is_encrypted_at_next_write(
    dynamodb, table, create_saver, scan_items, exclusive
):
    for item in load_table_dump(Path(__file__).with_name("format_1.jsonl")):
        dynamodb.put_item(TableName=table, Item=item)
    history = list(create_saver().list(CONFIG))
    assert list(create_saver(get_key=get_key).list(CONFIG)) == history

    write_encrypted(
        dynamodb,
        table,
        exclusive,
        lambda saver: build_chat_graph(saver).invoke(build_input("c"), CONFIG),
    )

    assert_all_encrypted(scan_items())
    saver = create_saver(get_key=get_key)
    assert get_texts(build_chat_graph(saver))[::2] == ["a", "b", "北京", "c"]
    assert list(saver.list(CONFIG))[3:] == history


@parametrize_writers
@pytest.mark.parametrize("applied", [False, True], ids=["request lost", "response lost"])
def test_interrupted_encryption_is_completed_by_next_write(
    faults, dynamodb, table, create_saver, scan_items, monkeypatch, exclusive, applied
):
    monkeypatch.setattr("rillet.checkpoint.entries.MAX_PART_BYTES", 2048)
    old, new = {"n": generate_bytes(2500)}, {"n": "new"}
    history_lengths = set()
    for request_index in count():
        put_checkpoint(create_saver(), **old)
        faults.fail_request(request_index, applied=applied)
        try:
            write_encrypted(faults.client, table, exclusive, lambda s: put_checkpoint(s, **new))
            break
        except BotoCoreError:
            history = list_values(create_saver(get_key=get_key))
        assert history in ([old], [old, new])
        history_lengths.add(len(history))

        write_encrypted(dynamodb, table, exclusive, lambda s: put_checkpoint(s, n="next"))
        assert list_values(create_saver(get_key=get_key)) == [*history, {"n": "next"}]
        assert_all_encrypted(scan_items())
        for item in scan_items():
            dynamodb.delete_item(TableName=table, Key={"PK": item["PK"], "SK": item["SK"]})
    assert history_lengths == {1, 2}


@pytest.mark.parametrize("fence", [False, True])
def test_stale_writer_raises_superseded_after_encryption(create_saver, scan_items, fence):
    async def replace_writer():
        stale_writer = await create_saver().writer("t", epoch=1)
        put_checkpoint(stale_writer, n="secret")
        await stale_writer.flush()
        writer = await create_saver().writer("t", epoch=2, fence=fence, key=KEY)
        put_checkpoint(writer, n="new")
        await writer.flush()
        put_checkpoint(stale_writer, n="stale")
        with pytest.raises(Superseded):
            await stale_writer.flush()

    asyncio.run(replace_writer())
    assert list_values(create_saver(get_key=get_key)) == [{"n": "secret"}, {"n": "new"}]
    assert_all_encrypted(scan_items())


def test_encrypted_snapshot_excludes_commits_that_before_write_rejected(create_saver):
    async def write_twice():
        async def allow_once():
            if next(call_counter):
                raise LookupError
            put_checkpoint(writer, n="rejected")

        call_counter = count()
        writer = await create_saver().writer("t", epoch=1, key=KEY, before_write=allow_once)
        put_checkpoint(writer, n="allowed")
        with pytest.raises(LookupError):
            await writer.flush()
            await writer.flush()

    put_checkpoint(create_saver(), n="old")
    asyncio.run(write_twice())
    assert list_values(create_saver(get_key=get_key)) == [{"n": "old"}, {"n": "allowed"}]


@pytest.mark.parametrize("get_invalid_key", [lambda _: b"k" * 32, lambda _: Key(b"short"), KEY])
def test_invalid_key_raises_value_error(create_saver, get_invalid_key):
    with pytest.raises(ValueError, match="Key"):
        put_checkpoint(create_saver(get_key=get_invalid_key))
