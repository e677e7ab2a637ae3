"""A job is one system on one shard of one benchmark."""

import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from memhorizon.core.benchmark import Shard
from memhorizon.core.budget import Budget
from memhorizon.core.context import Role
from memhorizon.core.meter import Meter
from memhorizon.core.sample import Sample
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.model import ModelFiles, ModelSpec
from memhorizon.core.suite.system import ORACLE, System

# The references for the other systems' accuracy and perplexity.
ACCURACY_REFERENCE = ORACLE
PERPLEXITY_REFERENCE = "recompute"
RESERVE = "reserve"  # names the further questions that a night asks where it suspects a fall


@dataclass(frozen=True, kw_only=True)
class JobInfo:
    """Where a job's samples belong in the results. It is stored with the run, whether or not the job ends."""

    job_key: str
    model: str
    model_revision: str
    budget: str
    window: int
    distance_unit: int
    system: str
    role: Role
    benchmark: str
    variant: str
    track: str
    condition: str
    shard: int
    accuracy_threshold: float
    ratio_threshold: float
    description: str | None = None  # of the system
    pooled: bool = False
    input_price: float | None = None
    output_price: float | None = None
    cached_input_price: float | None = None
    memory_cached_input_price: float | None = None
    memory_input_price: float | None = None
    memory_output_price: float | None = None
    options: str | None = None  # the benchmark's, and the seed, as JSON
    data: str | None = None  # a hash of the shard's content; equal hashes mean equal questions
    round: int | None = None  # of `pick`
    id_prefix: str = ""  # DuckDB puts it before the ids of samples and clusters, which each seed uses again

    @property
    def name(self) -> str:
        condition = "" if self.condition == "plain" else f"/{self.condition}"
        shard = f" #{self.shard + 1}" if self.shard else ""
        draw = f", round {self.round}" if self.round else f", {self.id_prefix[:-1]}" * bool(self.id_prefix)
        return f"{self.system} {self.benchmark}/{self.track}{condition}{shard}{draw}"


class Workload(Protocol):
    """A job or a training, as the cluster sees it."""

    @property
    def models(self) -> list[ModelSpec | Endpoint]: ...

    @property
    def classes(self) -> list[type[Any]]: ...

    def with_files(self, locate: Callable[[ModelFiles], ModelFiles]) -> Self:
        """Returns a copy in which `locate` has replaced the location of each model's files."""


def required_devices(*workloads: Workload) -> set[str]:
    return {model.device for each in workloads for model in each.models if isinstance(model, ModelSpec)}


def endpoints_of(workloads: Iterable[Workload]) -> list[Endpoint]:
    return list(dict.fromkeys(m for each in workloads for m in each.models if isinstance(m, Endpoint)))


@dataclass(frozen=True)
class Job:
    """All that a worker needs, apart from the model's files."""

    info: JobInfo
    model: ModelSpec | Endpoint
    files: ModelFiles  # for an endpoint, those of the tokenizer that counts for it
    embedding_files: dict[str, ModelFiles]
    budget: Budget
    system: System
    shard: Shard
    model_tokens: int  # an estimate
    memory_files: ModelFiles | None = None  # of the system's own memory model, if that is local
    timings: int = 0  # how many questions, and how many decoded tokens, a local model is timed on
    system_prompt: str = ""  # the suite's, if the shard's histories are conversations

    @property
    def models(self) -> list[ModelSpec | Endpoint]:
        """The reader, and then the system's own memory model if it has one."""
        own = self.system.memory_model
        return [self.model, own.build()] if own else [self.model]

    @property
    def billed_model(self) -> Endpoint | None:
        """The endpoint whose max_cost covers the job."""
        return next((model for model in self.models if isinstance(model, Endpoint)), None)

    @property
    def busiest_endpoint(self) -> Endpoint | None:
        """The endpoint that its histories mostly wait for: a memory model, before a reader."""
        return next((model for model in reversed(self.models) if isinstance(model, Endpoint)), None)

    @property
    def all_files(self) -> list[ModelFiles]:
        return [self.files, *self.embedding_files.values(), *filter(None, [self.memory_files])]

    @property
    def classes(self) -> list[type[Any]]:
        return [type(self.shard), *(part.cls for part in self.system.parts)]

    def with_files(self, locate: Callable[[ModelFiles], ModelFiles]) -> Self:
        return replace(
            self,
            files=locate(self.files),
            embedding_files={name: locate(files) for name, files in self.embedding_files.items()},
            memory_files=self.memory_files and locate(self.memory_files),
        )


@dataclass(frozen=True)
class JobResult:
    """What a worker returns for a job that ran to its end."""

    samples: list[Sample]
    meter: Meter
    seconds: float
    worker: str
    device: str
    hardware: str | None = None
    chunk: int | None = None  # a local model's prefill chunk, in tokens, which free memory may decide
    memory_log: str = ""  # JSON Lines


@dataclass(frozen=True)
class JobFailure:
    """The error of a job that raised, hung or lost its process."""

    error: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls("".join(traceback.format_exception(error, limit=-6)))

    @property
    def reason(self) -> str:
        return self.error.strip().rpartition("\n")[2]


@dataclass(frozen=True)
class JobOutcome:
    """How a job ended: the `result.json` of its child run."""

    status: str  # finished, over_budget, incomplete or failed
    error: str | None = None
    breaches: str | None = None
    reused: bool = False
    seconds: float | None = None
    worker: str | None = None
    device: str | None = None
    hardware: str | None = None
    chunk: int | None = None
    judge_cost: float | None = None
    spent: float = 0.0  # against max_cost, by every attempt at the job in this run
