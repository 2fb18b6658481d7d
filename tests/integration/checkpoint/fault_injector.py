"""Faults injected into a boto3 client's DynamoDB requests."""

import json
from itertools import count

from botocore.exceptions import EndpointConnectionError, ReadTimeoutError


class FaultInjector:
    def __init__(self, client):
        self.client = client
        self.requests = []
        self.before = self.after = lambda operation: None
        client.meta.events.register("before-send.dynamodb", self._on_request)
        client.meta.events.register("after-call.dynamodb", self._on_response)

    def fail_request(self, request_index, *, applied):
        """Drop the request `request_index` from now, or only its response if `applied`."""
        target_count = len(self.requests) + request_index + 1
        error = ReadTimeoutError if applied else EndpointConnectionError

        def raise_error(_operation):
            if len(self.requests) == target_count:
                raise error(endpoint_url="test")

        self.clear_faults()
        setattr(self, "after" if applied else "before", raise_error)

    def call_once_before(self, operation, action, skip=0):
        call_counter = count()
        self.before = lambda name: name == operation and next(call_counter) == skip and action()

    def clear_faults(self):
        self.before = self.after = lambda operation: None

    def duplicate_writes(self):
        """Send each write twice, as botocore does when the first response is lost."""

        def request_retry(attempts, operation, **_):
            return 0 if attempts == 1 and operation.name not in ("Query", "GetItem") else None

        self.client.meta.events.register_first("needs-retry.dynamodb", request_retry)

    def limit_page_size(self):
        def set_limit(params, **_):
            params["Limit"] = 1

        for operation in ("Query", "Scan"):
            self.client.meta.events.register(
                f"before-parameter-build.dynamodb.{operation}", set_limit
            )

    def limit_batch_size(self):
        """Make each batch process its first item, and return the rest as unprocessed."""

        def truncate_batch(params, context, **_):
            [(table, batch)] = json.loads(params["body"])["RequestItems"].items()
            assert len(batch) <= 25
            params["body"] = json.dumps({"RequestItems": {table: batch[:1]}}).encode()
            context["left"] = {table: batch[1:]} if batch[1:] else {}

        def report_unprocessed(parsed, context, **_):
            parsed["UnprocessedItems"] = context["left"]

        self.client.meta.events.register("before-call.dynamodb.BatchWriteItem", truncate_batch)
        self.client.meta.events.register("after-call.dynamodb.BatchWriteItem", report_unprocessed)

    def _on_request(self, event_name, **_):
        self.requests.append(operation := event_name.rpartition(".")[2])
        self.before(operation)

    def _on_response(self, model, **_):
        self.after(model.name)
