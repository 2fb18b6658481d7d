"""The data directory, through a host that has only a table and a secret to restore."""

import json
import random
import time
from contextlib import closing, contextmanager, suppress

import pytest
from botocore.exceptions import ClientError

from rillet.client.key_rotation import rotate_data_key
from rillet.errors import SetupError
from rillet.local.data_directory import open_database
from rillet.local.emulator import EmbeddedMoto
from rillet.local.persistence import PersistentEmulator
from rillet.testing import Host

KEY_SCHEMA = "      KeySchema: [{AttributeName: PK, KeyType: HASH}]\n"
INDEX = """\
      GlobalSecondaryIndexes:
        - IndexName: by_color
          KeySchema: [{AttributeName: color, KeyType: HASH}]
          Projection: {ProjectionType: KEYS_ONLY}
"""


@contextmanager
def open_host(project, **options):
    with (
        open_database(project, **options) as database,
        closing(PersistentEmulator(EmbeddedMoto(), database, "us-east-1")) as emulator,
    ):

        class PersistentHost(Host):
            def _create_emulator(self):
                return emulator

        with PersistentHost(project) as host:
            yield host


def scan_table(host):
    pages = host.aws("dynamodb").get_paginator("scan").paginate(TableName=host.table)
    return {item["PK"]["S"]: item for page in pages for item in page["Items"]}


def put_item(host, key, **attributes):
    host.aws("dynamodb").put_item(TableName=host.table, Item={"PK": {"S": key}, **attributes})


def edit_template(project, old, new):
    path = project / "template.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def write_randomly(host, rng):
    client, table = host.aws("dynamodb"), {"TableName": host.table}
    first, second = ({"PK": {"S": key}} for key in rng.sample("abcdefgh", 2))
    item = first | {"data": {"B": rng.randbytes(9)}, "tags": {"SS": ["北京"]}}
    update = table | {
        "Key": second,
        "UpdateExpression": "ADD total :n",
        "ExpressionAttributeValues": {":n": {"N": "1"}},
    }
    condition = {"ConditionExpression": "attribute_exists(PK)"}
    batch = [{"PutRequest": {"Item": item}}, {"DeleteRequest": {"Key": second}}]
    transaction = [{"Put": table | {"Item": item}}, {"Update": update | condition}]
    statement = f"""DELETE FROM "{host.table}" WHERE PK = '{first["PK"]["S"]}'"""
    operation, request = rng.choice(
        [
            ("put_item", table | {"Item": item}),
            ("put_item", table | {"Item": item} | condition),
            ("update_item", update),
            ("delete_item", table | {"Key": first}),
            ("batch_write_item", {"RequestItems": {host.table: batch}}),
            ("transact_write_items", {"TransactItems": transaction}),
            ("execute_statement", {"Statement": statement}),
        ]
    )
    with suppress(ClientError):
        getattr(client, operation)(**request)


def test_random_writes_are_restored_exactly(project):
    rng, expected = random.Random(1), {}
    for _ in range(6):
        with open_host(project) as host:
            assert scan_table(host) == expected
            for _ in range(20):
                write_randomly(host, rng)
            expected = scan_table(host)
            assert expected


def test_secret_versions_and_labels_are_restored(project, monkeypatch):
    def list_versions(host):
        client = host.aws("secretsmanager")
        listing = client.list_secret_version_ids(SecretId="rillet-Key", IncludeDeprecated=True)
        values = (
            client.get_secret_value(SecretId="rillet-Key", VersionId=version["VersionId"])
            for version in listing["Versions"]
        )
        current = client.get_secret_value(SecretId="rillet-Key", VersionStage="AWSCURRENT")
        return current["VersionId"], {
            v["VersionId"]: (v["SecretString"], {*v["VersionStages"]}) for v in values
        }

    with open_host(project) as host:
        monkeypatch.setenv("AWS_ENDPOINT_URL", host.aws_url)
        for value in "abc":
            host.aws("secretsmanager").put_secret_value(SecretId="rillet-Key", SecretString=value)
        for _ in range(2):
            rotate_data_key("rillet-Key")
        expected = list_versions(host)
    with open_host(project) as host:
        assert list_versions(host) == expected
        assert len(expected[1]) == 6


def test_disk_use_does_not_grow_with_history(project):
    def get_size():
        return sum(path.stat().st_size for path in (project / ".rillet").iterdir())

    with open_host(project) as host:
        for index in range(150):
            put_item(host, "a", text={"S": str(index) * 40_000})
        assert get_size() < 2_000_000
        host.aws("dynamodb").delete_item(TableName=host.table, Key={"PK": {"S": "a"}})
    assert get_size() < 100_000


def test_expired_items_are_dropped_at_startup(project):
    with open_host(project) as host:
        for key, offset in (("expired", -5), ("valid", 3600)):
            put_item(host, key, ttl={"N": str(int(time.time()) + offset)})
        ttl = "      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}\n"
        edit_template(project, KEY_SCHEMA, KEY_SCHEMA + ttl)
        host.load()
    with open_host(project) as host:
        assert list(scan_table(host)) == ["valid"]


def test_index_changes_apply_to_existing_items(project):
    def query_index(host):
        return host.aws("dynamodb").scan(TableName=host.table, IndexName="by_color")["Items"]

    with open_host(project) as host:
        put_item(host, "a", color={"S": "red"}, size={"N": "1"})
    attribute = ", {AttributeName: color, AttributeType: S}"
    edit_template(project, "AttributeType: S}", "AttributeType: S}" + attribute)
    edit_template(project, KEY_SCHEMA, KEY_SCHEMA + INDEX)
    with open_host(project) as host:
        assert query_index(host) == [{"PK": {"S": "a"}, "color": {"S": "red"}}]
        edit_template(project, "KEYS_ONLY", "ALL")
        host.load()
        assert query_index(host) == list(scan_table(host).values())
    edit_template(project, INDEX.replace("KEYS_ONLY", "ALL"), "")
    edit_template(project, attribute, "")
    for _ in range(2):
        with open_host(project) as host, pytest.raises(ClientError, match="by_color"):
            query_index(host)


def test_vector_index_follows_langgraph_json_across_restarts(langgraph_project):
    for dims in (8, 8, 16):
        store = {"index": {"embed": "openai:text-embedding-3-small", "dims": dims}}
        document = {"graphs": {"agent": "agent.graph:graph"}, "store": store}
        (langgraph_project / "langgraph.json").write_text(json.dumps(document))
        with open_host(langgraph_project) as host:
            host.load()
            table = host.aws("dynamodb").describe_table(TableName=host.table)["Table"]
            assert [index["IndexName"] for index in table["VectorIndexes"]] == [f"store-{dims}"]


def test_primary_key_change_requires_reset(project):
    with open_host(project) as host:
        put_item(host, "a")
    edit_template(project, "AttributeName: PK", "AttributeName: id")
    with pytest.raises(SetupError, match=r"primary key.*--reset"), open_host(project):
        pass
    with open_host(project, reset=True) as host:
        assert scan_table(host) == {}


def test_corrupt_database_is_reported_and_reset(project):
    (project / ".rillet").mkdir()
    (project / ".rillet/data.sqlite").write_text("not a database" * 100)
    with pytest.raises(SetupError, match=r"data.sqlite.*--reset"), open_host(project):
        pass
    with open_host(project, reset=True) as host:
        assert scan_table(host) == {}


def test_test_host_ignores_the_data_directory(project):
    with open_host(project) as host:
        put_item(host, "a")
        with Host(project) as test_host:
            assert scan_table(test_host) == {}
