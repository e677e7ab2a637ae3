"""Reports what a run is doing: to its listener, and in a file that `memhorizon status` reads."""

import json
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Self

from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.tracking.job_names import JobNames
from memhorizon.core.run.job import Job
from memhorizon.core.run.progress import Activity, ProgressListener

# The estimate counts for this many seconds of evidence, so that the first, slow job does not set the pace.
_PRIOR_SECONDS = 60


class RunMonitor:
    def __init__(
        self,
        jobs: Sequence[Job],
        running: Callable[[], list[Job]],
        gateway: Gateway,
        workers: int,
        progress: ProgressListener,
        path: Path,
    ) -> None:
        self._jobs, self._running, self._gateway = jobs, running, gateway
        self._workers, self._progress, self._path = max(1, workers), progress, path
        self._succeeded: dict[str, bool] = {}  # by the key of each job that has ended
        self._start = self._last_end = time.monotonic()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._report_continually, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(1)
        self._path.unlink(missing_ok=True)

    def ended(self, job: Job, *, succeeded: bool) -> None:
        self._succeeded[job.info.job_key], self._last_end = succeeded, time.monotonic()

    def _report_continually(self) -> None:
        from memhorizon.tasks.planning.bundling import with_shared_streams
        from memhorizon.tasks.planning.estimate import estimated_seconds

        estimates = {job.info.job_key: estimated_seconds(job) for job in with_shared_streams(self._jobs)}
        total, names = sum(estimates.values()), JobNames([job.info for job in self._jobs])
        while not self._stop.is_set():
            ended = dict(self._succeeded)
            done = sum(
                estimates[key] for key, succeeded in ended.items() if succeeded
            )  # a failure has no pace
            left = total - sum(map(estimates.__getitem__, ended))
            pace = (self._last_end - self._start + _PRIOR_SECONDS / self._workers) / (done + _PRIOR_SECONDS)
            seconds = self._last_end + left * pace - time.monotonic()
            activity = Activity(
                [names.distinct(job.info) for job in self._running()],
                1 - left / total,
                seconds if seconds >= 1 else None,
                self._gateway.counts["answered"],
                self._gateway.in_flight,
                self._gateway.spent,
            )
            self._progress.active(activity)
            with suppress(OSError):  # nothing depends on it
                (part := self._path.with_suffix(".part")).write_text(json.dumps(asdict(activity)), "utf-8")
                part.replace(self._path)
            self._stop.wait(1)
