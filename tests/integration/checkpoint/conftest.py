import boto3
import pytest
from botocore.config import Config

from rillet.checkpoint import DynamoDBSaver
from tests.integration.checkpoint.fault_injector import FaultInjector


@pytest.fixture
def faults(aws_endpoint):
    """A separate client with retries disabled and fault injection."""
    config = Config(retries={"total_max_attempts": 1})
    return FaultInjector(boto3.client("dynamodb", endpoint_url=aws_endpoint, config=config))


@pytest.fixture
def saver(faults, table):
    return DynamoDBSaver(table, client=faults.client)


@pytest.fixture
def create_saver(dynamodb, table):
    """Create a saver that shares nothing but the table, as another process would."""
    return lambda **options: DynamoDBSaver(table, client=dynamodb, **options)


@pytest.fixture
def scan_items(dynamodb, table):
    def scan_table():
        pages = dynamodb.get_paginator("scan").paginate(TableName=table)
        return sorted((i for page in pages for i in page["Items"]), key=lambda i: i["SK"]["S"])

    return scan_table
