"""The entry point: load the app, run its start-up and SnapStart hooks, and serve invocations."""

import asyncio
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from rillet.runtime import failures, loop, snapshot
from rillet.runtime.api import RuntimeApi
from rillet.runtime.asgi import Lifespan


def main() -> None:
    api = RuntimeApi(os.environ["AWS_LAMBDA_RUNTIME_API"])
    run_sync = asyncio.new_event_loop().run_until_complete

    @contextmanager
    def exit_on_error(path: str, error_type: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failures.log_error("The function could not start.", error)
            run_sync(api.post_error(path, failures.format_error(error), error_type, {}))
            os._exit(1)  # The app's threads must not keep the process alive.

    with exit_on_error("init/error", "Runtime.InitError"):
        app = _load_app(os.environ["_HANDLER"])
        lifespan = Lifespan(app)
        run_sync(lifespan.start())

    if os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") == "snap-start":
        with exit_on_error("init/error", "Runtime.BeforeSnapshotError"):
            if hasattr(app, "before_snapshot"):
                run_sync(app.before_snapshot())
            snapshot.run_before_snapshot_hooks()
            run_sync(api.long_poll("restore/next"))
        with exit_on_error("restore/error", "Runtime.AfterRestoreError"):
            snapshot.run_after_restore_hooks()

    try:
        run_sync(loop.serve_invocations(api, app, lifespan.state))
    except (OSError, EOFError) as error:
        failures.log_error("The Runtime API is unreachable.", error)
        os._exit(1)


def _load_app(handler: str) -> Any:
    module, _, name = handler.replace("/", ".").rpartition(".")
    if not module:
        raise ValueError(f"The Handler must be module.attribute, such as agent.app.app: {handler}")
    # Imports allocate many permanent objects, so garbage collection finds nothing here.
    gc.disable()
    app = getattr(import_module(module), name)
    gc.freeze()
    gc.enable()
    if not callable(app):
        raise TypeError(f"The Handler must name an ASGI app, which {handler} is not.")
    return app


if __name__ == "__main__":
    main()
