"""Bare ASGI apps for the runtime under test."""

import asyncio
import json
import os
import random
import sys
from dataclasses import asdict
from pathlib import Path

import uuid_utils
from snapshot_restore_py import register_after_restore, register_before_snapshot

from rillet.runtime import get_current_invocation

history = []


class App:
    async def __call__(self, scope, receive, send):
        if scope["type"] == "lifespan":
            await receive()
            history.append("startup")
            scope["state"]["loop"] = asyncio.get_running_loop()
            if os.environ.get("FAIL") == "startup":
                await send({"type": "lifespan.startup.failed", "message": "no table"})
            await send({"type": "lifespan.startup.complete"})
            await receive()
        body = (await receive())["body"]
        if scope["path"] == "/script":
            await run_steps(json.loads(body), send)
        else:
            observed = scope | {
                "body": body,
                "state": scope["state"]["loop"] is asyncio.get_running_loop(),
            }
            text = json.dumps(observed, default=lambda data: data.decode("latin-1"))
            await run_steps([{"start": []}, {"last": text}], send)

    async def before_snapshot(self):
        history.append("app")

    async def on_lambda_event(self, event):
        if event == "raise":
            raise KeyError("missing")
        return {
            "event": event,
            "history": history,
            "invocation": asdict(get_current_invocation()),
            "trace": os.environ.get("_X_AMZN_TRACE_ID"),
            "random": random.random(),
            "modules": list(sys.modules),
        }


async def run_steps(steps, send):
    for step in steps:
        match step:
            case {"start": headers}:
                raw = [(name.encode(), value.encode()) for name, value in headers]
                await send({"type": "http.response.start", "status": 200, "headers": raw})
            case {"more": text}:
                await send({"type": "http.response.body", "body": text.encode(), "more_body": True})
            case {"last": text}:
                await send({"type": "http.response.body", "body": text.encode()})
            case {"wait": name}:
                while not await asyncio.to_thread(Path(name).exists):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
            case {"note": text}:
                history.append(text)
            case "raise":
                raise ValueError("a secret")
            case "cancel":
                raise asyncio.CancelledError


def record_hook(name):
    history.append(name)
    if os.environ.get("FAIL") == name:
        raise OSError(name)


async def without_lifespan(scope, receive, send):
    assert scope["type"] == "http"
    await run_steps([{"start": []}, {"last": "hi"}], send)


app = App()
random.seed(1)
uuid_utils.reseed_rng = lambda real=uuid_utils.reseed_rng: (history.append("reseed"), real())
register_before_snapshot(record_hook, "before 1")
register_before_snapshot(record_hook, "before 2")
register_after_restore(record_hook, "after 1")
register_after_restore(record_hook, "after 2")
