"""Requests sent straight to this process's moto, without the cost of a socket and a thread."""

import threading
from contextlib import contextmanager
from io import BytesIO

from botocore.awsrequest import AWSResponse
from moto.server import create_backend_app
from urllib3 import HTTPResponse

_http_client = create_backend_app("dynamodb").test_client()
_lock = threading.Lock()  # moto is not thread-safe.


def _send_request(request, **_):
    headers = {k: v.decode() if isinstance(v, bytes) else v for k, v in request.headers.items()}
    with _lock:
        response = _http_client.post("/", data=request.body, headers=headers)
    body = HTTPResponse(BytesIO(response.data), preload_content=False)
    return AWSResponse(request.url, response.status_code, dict(response.headers), body)


@contextmanager
def use_in_process_transport(client):
    client.meta.events.register_last("before-send.dynamodb", _send_request)
    try:
        yield
    finally:
        client.meta.events.unregister("before-send.dynamodb", _send_request)
