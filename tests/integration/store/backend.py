"""A table on in-process moto with vector search, a manual clock and fault injection."""

import base64
import json
import random
import uuid
from io import BytesIO

import boto3
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from urllib3 import HTTPResponse

from rillet.crypto import Key
from rillet.local.embeddings import embed_text
from rillet.local.emulator import EmbeddedMoto
from rillet.local.vector_search import VectorSearchEmulator
from rillet.store import DynamoDBStore

DIMS = 32
KEY = Key(b"k" * 32)
WRITE_OPERATIONS = ("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem")


def embed_texts(texts):
    return [embed_text(text, DIMS) for text in texts]


INDEX = {"embed": embed_texts, "dims": DIMS, "fields": ["text"]}


def generate_text(byte_count, seed=0):
    """Return text that compresses to about `byte_count` bytes."""
    return base64.b64encode(random.Random(seed).randbytes(byte_count)).decode()


def build_error(code, status=400):
    return status, {"__type": code, "message": "Injected."}


class Backend:
    """`intercept(operation, request, forward)` may return a `(status, body)` response."""

    def __init__(self, max_attempts=1):
        self.now = 1_800_000_000.0
        self.requests = []
        self.intercept = None
        self.table = f"store-{uuid.uuid4().hex}"
        self._emulator = VectorSearchEmulator(EmbeddedMoto())
        config = Config(retries={"mode": "standard", "total_max_attempts": max_attempts})
        self.client = boto3.client("dynamodb", config=config)
        self.client.meta.events.register_last("before-send.dynamodb", self._send_request)
        self.create_store().create_table()

    def create_store(self, **options):
        """Create a store that shares nothing but the table, as another process would."""
        defaults = {"index": INDEX, "keys": [KEY], "clock": lambda: self.now}
        return DynamoDBStore(self.table, client=self.client, **defaults | options)

    def delete_table(self):
        self.intercept = None
        self.client.delete_table(TableName=self.table)

    def scan_items(self, prefix=""):
        pages = self.client.get_paginator("scan").paginate(TableName=self.table)
        return [i for page in pages for i in page["Items"] if i["SK"]["S"].startswith(prefix)]

    def delete_item(self, item):
        self.client.delete_item(TableName=self.table, Key={"PK": item["PK"], "SK": item["SK"]})

    def delete_expired_items(self):
        """Do what DynamoDB's TTL process eventually does."""
        for item in self.scan_items():
            if "ttl" in item and int(item["ttl"]["N"]) <= self.now:
                self.delete_item(item)

    def _send_request(self, request, **_):
        headers = {k: v.decode() if isinstance(v, bytes) else v for k, v in request.headers.items()}
        del headers["Content-Length"]
        operation, body = headers["X-Amz-Target"].partition(".")[2], json.loads(request.body)
        self.requests.append((operation, body))

        def forward(content=body):
            response = self._emulator.send("POST", "/", headers, json.dumps(content).encode())
            return response[0], json.loads(response[1] or b"{}")

        status, content = (self.intercept and self.intercept(operation, body, forward)) or forward()
        raw = HTTPResponse(BytesIO(json.dumps(content).encode()), preload_content=False)
        return AWSResponse(request.url, status, {}, raw)
