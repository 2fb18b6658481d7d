import asyncio
import re
from datetime import timedelta
from pathlib import Path
from unittest.mock import ANY

from langgraph.checkpoint.base import empty_checkpoint
from ormsgpack import packb, unpackb

from rillet.checkpoint.storage import erase
from tests.integration.checkpoint.builders import (
    CONFIG,
    build_chat_graph,
    build_input,
    decompress_items,
    generate_bytes,
    get_texts,
    put_checkpoint,
)
from tests.support.helpers import load_table_dump


def test_format_1_thread_opens_and_continues(dynamodb, table, saver):
    for item in load_table_dump(Path(__file__).with_name("format_1.jsonl")):
        dynamodb.put_item(TableName=table, Item=item)

    build_chat_graph(saver).invoke(build_input("c"), CONFIG)

    assert get_texts(build_chat_graph(saver))[::2] == ["a", "b", "北京", "c"]


def test_stored_attribute_names_match_snapshot(create_saver, scan_items, dynamodb, table):
    async def write_fenced():
        writer = await create_saver().writer("t", epoch=1, fence=True)
        put_checkpoint(writer, n=1)
        await writer.flush()

    def get_layouts():
        return {" ".join(sorted(item.keys() - {"PK", "SK", "v"})) for item in scan_items()}

    asyncio.run(write_fenced())
    assert get_layouts() == {"origin", "epoch fence nonce", "data epoch nonce"}
    saver = create_saver(ttl=timedelta(days=1))
    put_checkpoint(saver, n=generate_bytes(400 * 1024))
    saver.prune(["t"])
    assert get_layouts() == {
        "origin",
        "data epoch fence more nonce",
        "data epoch expires fence nonce snapshot",
        "fence ttl",
        "ttl",
    }
    *entries, header = scan_items()
    assert (header["PK"], header["SK"]) == ({"S": "CHECKPOINT#t"}, {"S": "head"})
    assert all(re.fullmatch(r"[0-9a-f]{12}#\d{10}", entry["SK"]["S"]) for entry in entries)
    erase(dynamodb, table, "t", 2)
    assert get_layouts() == {"erased ttl", "fence ttl", "ttl"}


def test_commit_layout_matches_snapshot(saver, scan_items):
    checkpoint = empty_checkpoint() | {
        "id": "c",
        "channel_values": {"n": ["a"]},
        "channel_versions": {"n": 1},
    }
    config = saver.put(CONFIG, checkpoint, {}, {"n": 1})
    saver.put_writes(config, [("n", None)], "task", "path")
    first, second = (unpackb(decompress_items([item])) for item in scan_items()[:2])

    [(ref, blob)], [(namespace, checkpoint_id, fields)], [] = first
    assert unpackb(blob) == [1, None, [packb([0, "msgpack", packb("a")])]]
    assert (namespace, checkpoint_id) == ("", "c")
    assert unpackb(fields) == [None, {"n": 1}, {"n": ref}, ["msgpack", ANY], None]
    writes = packb(["task", "path", [[0, "n", packb([0, "null", b""])]]])
    assert second == [[], [], [["", "c", writes]]]
