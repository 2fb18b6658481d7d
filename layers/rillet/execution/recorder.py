"""Appends a run's entries to its log, and keeps the projection in step."""

import time

from rillet.events import TextEvent
from rillet.telemetry import Metrics
from rillet.threads.entries import Entry
from rillet.threads.log_writer import LogWriter
from rillet.threads.projection import ThreadProjection


class RunRecorder:
    def __init__(
        self,
        log: LogWriter,
        projection: ThreadProjection,
        run_number: int,
        metrics: Metrics,
        started_at: float | None,
    ) -> None:
        """`projection` covers this run and the earlier runs that it continues or reconciles.

        The time to the first token is measured from `started_at`.
        """
        self.log = log
        self.projection = projection
        self.run = projection.runs[run_number]
        self._metrics = metrics
        self._started_at = started_at

    def emit(self, entry: Entry) -> None:
        if self._started_at and isinstance(entry, TextEvent):
            self._metrics.add_duration("TimeToFirstToken", since=self._started_at)
            self._started_at = None
        self.projection.apply_entry(self.run.number, time.time(), entry)
        self.log.append(entry)
