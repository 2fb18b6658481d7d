"""Handlers for AWS's runtime client. The event selects the behaviour."""

import os
import time
from pathlib import Path


def handler(event, context):
    while "wait_for" in event and not Path(event["wait_for"]).exists():
        time.sleep(0.02)
    if "raise" in event:
        raise ValueError(event["raise"])
    if "exit" in event:
        os._exit(event["exit"])
    if "call" in event:
        return call_aws(*event["call"])
    return {"pid": os.getpid(), "env": dict(os.environ), "padding": "x" * event.get("size", 0)}


def call_aws(service, operation, arguments):
    import botocore.session
    from botocore.config import Config

    no_retries = Config(retries={"total_max_attempts": 1})
    client = botocore.session.get_session().create_client(service, config=no_retries)
    try:
        getattr(client, operation)(**arguments)
    except Exception as error:
        return type(error).__name__ if not hasattr(error, "operation_name") else str(error)
    return "ok"


def page(event, context):
    return {"statusCode": 201, "body": event["rawPath"], "cookies": ["a=1", "b=2"]}
