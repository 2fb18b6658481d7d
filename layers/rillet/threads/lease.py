"""One attempt's lease on its thread."""

import asyncio
import time
from collections.abc import Callable

from rillet.dynamodb.errors import StorageUnavailableError
from rillet.errors import NotFoundError
from rillet.threads.log import LeaseLostError
from rillet.threads.record import ThreadRecord
from rillet.threads.thread import Thread

_POLL_SECONDS = 0.3


class Lease:
    """Clocks decide only when a lease is taken over. Fencing excludes the previous owner."""

    def __init__(self, thread: Thread, owner: str, duration_seconds: float) -> None:
        self.thread = thread
        self.owner = owner
        self.duration_seconds = duration_seconds
        self.epoch = thread.record.epoch
        self.cancel_requested = asyncio.Event()
        self._detect_cancel()

    @property
    def has_subscribers(self) -> bool:
        return self.thread.record.subscribed_until > time.time()

    async def renew_periodically(self) -> None:
        """Renew the lease and poll for a cancel request. Ends only by raising."""
        while True:
            await asyncio.sleep(min(_POLL_SECONDS, self.duration_seconds / 6))
            try:
                if self._remaining_seconds < self.duration_seconds * 2 / 3:
                    await self._renew()
                else:
                    self._check_owner(await self.thread.reload_record())
            except NotFoundError:
                raise LeaseLostError from None
            except StorageUnavailableError:
                if self._remaining_seconds < 0:
                    raise
            self._detect_cancel()

    async def ensure_held(self) -> None:
        """Call before a side effect. Makes a request only if the lease has expired."""
        self._check_owner(self.thread.record)
        if self._remaining_seconds < 0:
            await self._renew()

    async def update_record(self, edit: Callable[[ThreadRecord], None]) -> None:
        def edit_if_held(record: ThreadRecord) -> None:
            self._check_owner(record)
            edit(record)

        try:
            await self.thread.update_record(edit_if_held)
        except NotFoundError:
            raise LeaseLostError from None

    @property
    def _remaining_seconds(self) -> float:
        return self.thread.record.lease_expires_at - time.time()

    def _check_owner(self, record: ThreadRecord) -> None:
        if record.lease_owner != self.owner:
            raise LeaseLostError

    async def _renew(self) -> None:
        def extend_lease(record: ThreadRecord) -> None:
            record.lease_expires_at = time.time() + self.duration_seconds

        await self.update_record(extend_lease)

    def _detect_cancel(self) -> None:
        if self.thread.record.queue and self.thread.record.queue[0].cancelled:
            self.cancel_requested.set()
