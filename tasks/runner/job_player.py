"""Plays the histories of one job, in any order, and collects their samples, meter and timings."""

import math
import os
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial

import torch

from memhorizon.backends.hardware import describe_machine, peak_memory
from memhorizon.backends.models.embedder import Embedder
from memhorizon.core.meter import Meter
from memhorizon.core.process.turns import Turn
from memhorizon.core.reader import Reader
from memhorizon.core.run.job import Job, JobResult
from memhorizon.core.sample import Sample
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.runner.memory_log import MemoryLog, to_jsonl
from memhorizon.tasks.runner.runner import Runner
from memhorizon.tasks.runner.simulated_user import SimulatedUser


class JobPlayer:
    def __init__(
        self,
        job: Job,
        reader: Reader,
        embedder: Embedder,
        weight_bytes: int,
        meter: Meter | None = None,
        *,
        is_timed: bool = True,
        alone: Callable[[], AbstractContextManager[None]] = nullcontext,
        user: SimulatedUser | None = None,
    ) -> None:
        """Without `is_timed`, its stores give no latencies. Within `alone`, nothing is batched."""
        self.job, self.meter = job, meter or Meter()
        self._device, self._embedder, self._weight_bytes = reader.device, embedder, weight_bytes
        self._episodes = list(job.shard.loaded().episodes(reader.tokenizer))
        self.histories = len(self._episodes)
        self.is_timed, self._alone, self._user = is_timed, alone, user
        self._played: dict[int, tuple[list[Sample], MemoryLog]] = {}

    def play(self, number: int, reader: Reader, memory_model: Reader | None, turn: Turn) -> None:
        job = self.job
        shared = job.system, reader, self._embedder, job.budget, self.meter
        runner = Runner(
            *shared,
            memory_model=memory_model,
            history=number,
            turn=turn,
            system_prompt=job.system_prompt,
            ask_user=partial(self._user.ask, number, turn) if self._user else None,
        )
        samples = runner.play(self._episodes[number])
        if isinstance(job.model, Endpoint):
            # Its timings are those of its requests, so they cost nothing more.
            runner.time_questions(runner.questions)
        elif job.timings:
            self._time(runner)
        self._played[number] = samples, runner.log

    def _time(self, runner: Runner) -> None:
        """The timings are shared out over the histories, so that they rest on different questions."""
        meter, wanted, left = self.meter, self.job.timings, self.histories - len(self._played)
        with self._alone(), ExitStack() as stack:
            if meter.peak_memory_bytes is None:
                stack.enter_context(peak_memory(self._device, meter, self._weight_bytes))
            runner.time_questions(math.ceil((wanted - len(meter.query_seconds)) / left))
            runner.time_tokens(math.ceil((wanted - len(meter.token_seconds)) / left))

    def result(self, seconds: float) -> JobResult:
        meter, played = self.meter, [self._played[number] for number in range(self.histories)]
        if self._user:
            self._user.report(meter)
        if meter.peak_memory_bytes is not None:  # its state was there before it was asked
            meter.peak_memory_bytes += (meter.device_bytes or 0) + meter.external_bytes
        return JobResult(
            [sample for samples, _ in played for sample in samples],
            meter if self.is_timed else meter.without_timings(),
            seconds,
            f"{socket.gethostname()}:{os.getpid()}",
            "an endpoint" if isinstance(self.job.model, Endpoint) else _device_name(self._device),
            hardware=describe_machine(),
            memory_log=to_jsonl(log for _, log in played if log.probe),
        )


def _device_name(device: str) -> str:
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    return f"cpu ({torch.get_num_threads()} threads)"
