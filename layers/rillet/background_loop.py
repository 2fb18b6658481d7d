"""Named event loops on daemon threads."""

import asyncio
import threading

_lock = threading.Lock()
_loops: dict[str, asyncio.AbstractEventLoop] = {}


def get_background_loop(thread_name: str) -> asyncio.AbstractEventLoop:
    """Return the process's loop of that name, starting it on first use."""
    with _lock:
        if thread_name not in _loops:
            loop = _loops[thread_name] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name=thread_name, daemon=True).start()
        return _loops[thread_name]
