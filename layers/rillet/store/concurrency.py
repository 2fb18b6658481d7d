"""The store's event loop, and bounded concurrency on it.

Every operation runs on one background loop. A blocking call therefore works inside a coroutine,
and an embedding client, whose connections belong to one loop, works for callers on any loop.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from itertools import batched
from typing import Any

from rillet.background_loop import get_background_loop

MAX_CONCURRENCY = 16


def submit_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, get_background_loop("rillet-store"))


async def map_concurrently[T, R](
    function: Callable[[T], Awaitable[R]], arguments: Iterable[T]
) -> list[R]:
    """Return the results in order. Raise the first error, once no call is in flight."""
    results: list[R] = []
    for batch in batched(arguments, MAX_CONCURRENCY, strict=False):
        for result in await asyncio.gather(*map(function, batch), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            results.append(result)
    return results
