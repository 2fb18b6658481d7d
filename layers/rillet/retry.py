"""Exponential backoff with jitter, for every retry loop."""

import asyncio
import itertools
import random
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Backoff:
    initial_seconds: float
    max_seconds: float
    max_attempts: int | None = None
    jitter: float = 0.5
    """The largest fraction by which a delay is shortened."""

    def get_delay(self, retry_index: int) -> float:
        """Return the seconds to wait before a retry. The first has `retry_index` 0."""
        seconds = min(self.max_seconds, self.initial_seconds * 2 ** min(retry_index, 32))
        return seconds * random.uniform(1 - self.jitter, 1)

    async def iterate_attempts(self) -> AsyncIterator[int]:
        """Yield attempt indexes from 0, sleeping before each retry."""
        for index in itertools.islice(itertools.count(), self.max_attempts):
            if index:
                await asyncio.sleep(self.get_delay(index - 1))
            yield index

    def iterate_attempts_blocking(self) -> Iterator[int]:
        for index in itertools.islice(itertools.count(), self.max_attempts):
            if index:
                time.sleep(self.get_delay(index - 1))
            yield index
