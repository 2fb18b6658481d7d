"""An ASGI app for the streaming runtime, with a route for each tested behaviour."""

import asyncio
import json
import os
import time
from pathlib import Path

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from rillet.runtime import get_current_invocation

VERSION = 1


async def get_info(request):
    remaining_seconds = get_current_invocation().deadline - time.time()
    body = {
        "pid": os.getpid(),
        "env": dict(os.environ),
        "version": VERSION,
        "remaining_seconds": remaining_seconds,
    }
    return JSONResponse(body)


async def echo_body(request):
    return Response(await request.body())


async def send_empty(request):
    return Response(status_code=int(request.query_params["status"]))


async def stream_after_gate(request):
    """Send the pid, then the rest of the body once the file `gate` exists."""

    async def generate_chunks():
        yield f"{os.getpid()}\n"
        while not os.path.exists(request.query_params["gate"]):  # noqa: ASYNC110, ASYNC240, PTH110
            await asyncio.sleep(0.02)
        for _ in range(50):
            yield "more\n"
        if "raise" in request.query_params:
            raise ValueError("a secret")
        print(f"finished {Path(request.query_params['gate']).name}")

    return StreamingResponse(generate_chunks())


async def on_lambda_event(event):
    if "chain" in event:
        from handlers import call_aws

        request = {
            "FunctionName": get_current_invocation().function_arn,
            "InvocationType": "Event",
            "Payload": json.dumps({"chain": event["chain"] + 1}),
        }
        print(event["chain"], call_aws("lambda", "invoke", request))
    return event


app = Starlette(
    routes=[
        Route("/info", get_info),
        Route("/echo", echo_body, methods=["POST"]),
        Route("/empty", send_empty),
        Route("/gated", stream_after_gate),
    ]
)
app.on_lambda_event = on_lambda_event
