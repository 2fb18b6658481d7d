"""Streams a run's events from its log, polling while the run lasts."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from rillet.dynamodb.errors import StorageUnavailableError
from rillet.errors import NotFoundError, RunEndedError
from rillet.events import StartEvent, StreamEvent, build_disconnect_event
from rillet.runs.dispatcher import RunDispatcher
from rillet.runtime import get_current_invocation
from rillet.threads.entries import START_EVENT_ID, EventId, InvalidEventIdError
from rillet.threads.log import LogBatch, read_batches
from rillet.threads.record import ThreadRecord
from rillet.threads.thread import Thread

_POLL_SECONDS = 0.2
_REDISPATCH_SECONDS = 5
_SUBSCRIPTION_TTL_SECONDS = 20


def build_start_event(record: ThreadRecord, run_number: int) -> StreamEvent:
    event = StartEvent(thread_id=record.thread_id, run_id=record.format_run_id(run_number))
    return StreamEvent(str(START_EVENT_ID), event)


class RunSubscriber:
    def __init__(self, dispatcher: RunDispatcher, max_seconds: float) -> None:
        """A stream ends after `max_seconds`, because Lambda bills it even if its client left."""
        self._dispatcher = dispatcher
        self._max_seconds = max_seconds

    async def subscribe_to_run(
        self, thread: Thread, run_number: int, after_id: EventId | None = None
    ) -> AsyncIterator[StreamEvent]:
        """Raise before the stream starts if `after_id` is invalid or is the run's last event."""
        batches = await read_batches(thread, run_number, run_number)
        run = thread.record.get_pending_run(run_number)
        if after_id and batches and batches[-1].ends_run:
            if not any(batches[-1].iterate_events(after_id)):
                raise RunEndedError("run_ended", "This run has ended, and you have all its events.")
        elif after_id and run and after_id.attempt > run.attempt_count:
            raise InvalidEventIdError
        return self._poll_events(thread, run_number, after_id, batches)

    async def _poll_events(
        self, thread: Thread, run_number: int, after_id: EventId | None, unsent: list[LogBatch]
    ) -> AsyncIterator[StreamEvent]:
        seconds = self._max_seconds
        if invocation := get_current_invocation():
            seconds = min(seconds, (invocation.deadline - time.time()) * 2 / 3)
        deadline, redispatch_at, batch_count = time.time() + seconds, 0.0, len(unsent)

        if after_id is None:
            yield build_start_event(thread.record, run_number)
        while True:
            is_pending = thread.record.get_pending_run(run_number) is not None
            # `done` waits until the thread is free, so that the client's next message is accepted.
            while unsent and not (is_pending and unsent[0].ends_run):
                batch = unsent.pop(0)
                for event in batch.iterate_events(after_id or START_EVENT_ID):
                    yield event
                if batch.ends_run:
                    return
            if thread.record.deleting or not is_pending:
                yield build_disconnect_event("cancelled")
                return
            if time.time() > deadline:
                yield build_disconnect_event("reconnect")
                return
            if thread.record.is_stalled and time.time() > redispatch_at:
                redispatch_at = time.time() + _REDISPATCH_SECONDS
                await self._dispatcher.dispatch_run(thread.record.item_key)
            try:
                await _renew_subscription(thread)
                await asyncio.sleep(_POLL_SECONDS)
                await thread.reload_record()
                batches = await read_batches(
                    thread, run_number, run_number, first_batch=batch_count
                )
            except (NotFoundError, StorageUnavailableError) as error:
                is_deleted = isinstance(error, NotFoundError)
                yield build_disconnect_event("cancelled" if is_deleted else "reconnect")
                return
            unsent += batches
            batch_count += len(batches)


async def _renew_subscription(thread: Thread) -> None:
    """While a thread has subscribers, its writer flushes the log more often."""

    def extend_subscription(record: ThreadRecord) -> None:
        if record.queue and record.subscribed_until < time.time() + _SUBSCRIPTION_TTL_SECONDS / 4:
            record.subscribed_until = time.time() + _SUBSCRIPTION_TTL_SECONDS

    with suppress(StorageUnavailableError):
        await thread.update_record(extend_subscription)
