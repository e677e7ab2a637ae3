"""Decides when each job is sent, so that a large file is never all in memory and a cap holds across jobs."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cloudpickle

from memhorizon.core.errors import InputError
from memhorizon.core.job import Job
from memhorizon.core.model import Endpoint

_BYTES_AHEAD = 8 * 10**6  # of jobs that are sent and not yet done, once every worker has one and one waits


class Queue:
    """An endpoint's jobs go one at a time, each with the money that is left. Their requests overlap."""

    def __init__(self, jobs: Sequence[Job], workers: int) -> None:
        self._jobs = deque(jobs)
        self._workers = workers
        self._sizes: dict[str, int] = {}  # of the jobs that are out, by key
        self._busy: set[object] = set()
        self._spent: dict[object, float] = defaultdict(float)

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def ready(self) -> Iterator[tuple[Job, bytes | str]]:
        """Jobs to send now, each with its data, or with the reason why that cannot be read."""
        while self._jobs and (len(self._sizes) <= self._workers or sum(self._sizes.values()) < _BYTES_AHEAD):
            if _account(self._jobs[0]) in self._busy:
                return
            job = self._jobs.popleft()
            try:
                payload: bytes = cloudpickle.dumps(
                    replace(job, shard=job.shard.loaded(), allowance=self._left(job))
                )
            except InputError as error:
                yield job, str(error)
                continue
            self._sizes[job.info.job_key] = len(payload)
            self._busy |= {_account(job)} if isinstance(job.model, Endpoint) else set()
            yield job, payload

    def ended(self, job: Job, spent: float | None) -> None:
        """A job that died without saying what it spent may have spent it all."""
        del self._sizes[job.info.job_key]
        self._busy.discard(_account(job))
        self._spent[_account(job)] += math.inf if spent is None else spent

    def _left(self, job: Job) -> float | None:
        if not isinstance(job.model, Endpoint) or job.model.max_cost is None:
            return None
        return max(0.0, job.model.max_cost - self._spent[_account(job)])


def _account(job: Job) -> object:
    return job.model.account if isinstance(job.model, Endpoint) else None
