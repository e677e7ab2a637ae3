"""Estimates how many tokens a job's model reads, and how long that takes on this machine."""

import functools
import sys
from dataclasses import replace

from memhorizon.backends.engine.factory import trained_length, why_not_streamable
from memhorizon.backends.hardware import matmul_rate
from memhorizon.backends.models.devices import choose_dtype, gpu_count, parameter_count
from memhorizon.core.benchmark import Work
from memhorizon.core.budget import Budget
from memhorizon.core.run.job import Job
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.model import ModelFiles, ModelSpec, ScratchSpec
from memhorizon.core.suite.system import System
from memhorizon.tasks.planning.planned_model import PlannedModel

# Both are rough, from a 135M model on two cores.
_EFFICIENCY = 0.65  # the engine's share of the peak matmul rate
_SECONDS_PER_JOB = 1.0
_TOKENS_PER_STEP = 25  # that prefill reads in the time of one decoding step
_SECONDS_PER_SYMBOL = 3e-5  # a small network's time goes on Python
SECONDS_PER_REQUEST, ASSUMED_CONCURRENCY = 2.0, 16  # guesses, which a pilot and the progress bar correct


def estimated_tokens(model: PlannedModel, system: System, budget: Budget, work: Work) -> int:
    """Where tasks have several trials, it is an upper bound, since all of them are counted."""
    written = work.stream_tokens * sum(part.cls.write_cost for part in system.stores)
    return work.trials * (
        round(written) + (0 if work.searches else _reader_tokens(model, system, budget, work))
    )


def _reader_tokens(model: PlannedModel, system: System, budget: Budget, work: Work) -> int:
    context, window = system.context.build(), budget.window
    if system.stores:
        notes = window // 4 if budget.read_tokens is None else budget.read_tokens
        work = replace(work, question_tokens=work.question_tokens + notes * work.questions * 7 // 8)
    if not model.local:  # every request carries its own history
        history = work.stream_tokens // work.histories if context.remembers else 0
        return work.question_tokens + work.questions * min(history, context.in_view(window) or history)
    # What is too old to matter, or past the trained length, is never read.
    if not (model.scratch or work.scored_tokens or context.keeps_slots):
        if context.evicts_keys and why_not_streamable(model.config):  # its engine skips no token
            most = sys.maxsize
        elif context.evicts_keys:
            most = work.questions * getattr(model.config.get_text_config(), "num_hidden_layers", 1) * window
        else:
            most = work.histories * (trained_length(model.config) or sys.maxsize)
        work = replace(work, stream_tokens=min(work.stream_tokens, most))
    return context.model_tokens(work, window)


def estimated_seconds(job: Job) -> float:
    if isinstance(job.model, Endpoint):
        return _SECONDS_PER_JOB + job.shard.work.questions * SECONDS_PER_REQUEST / (
            job.model.concurrency or ASSUMED_CONCURRENCY
        )
    tokens = job.model_tokens + _timed_tokens(job)
    if isinstance(job.model, ScratchSpec):
        return _SECONDS_PER_JOB + tokens * _SECONDS_PER_SYMBOL
    return _SECONDS_PER_JOB + tokens * _seconds_per_token(job.model, job.files)


def _timed_tokens(job: Job) -> int:
    """Returns what a job's timings cost, in tokens of prefill. Each is a question and a decoded token."""
    work = job.shard.work
    question = Work(
        stream_tokens=0, questions=1, question_tokens=work.question_tokens // max(1, work.questions)
    )
    asked = job.system.context.build().model_tokens(question, job.budget.window) if work.questions else 0
    return job.timings * 2 * (asked + _TOKENS_PER_STEP)  # a warm-up may double the question


@functools.cache
def _seconds_per_token(spec: ModelSpec, files: ModelFiles) -> float:
    on_gpu = spec.device != "cpu" and gpu_count()
    device, dtype = ("cuda", choose_dtype(spec, files)) if on_gpu else ("cpu", "float32")
    return 2 * parameter_count(files) / (_EFFICIENCY * matmul_rate(device, dtype))
