"""Splits a suite into jobs. Bad options and data are refused here, before anything starts."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from memhorizon.backends.models.devices import gpu_count
from memhorizon.backends.models.files import load_tokenizer
from memhorizon.backends.models.scratch import SymbolTokenizer
from memhorizon.core.benchmark import BenchmarkSetup, Shard, Work
from memhorizon.core.budget import Budget
from memhorizon.core.context import Role
from memhorizon.core.errors import error_context, require
from memhorizon.core.run.job import ACCURACY_REFERENCE, PERPLEXITY_REFERENCE, Job, JobInfo
from memhorizon.core.run.plugin_versions import forget_class_versions
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.limits import check_jobs
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.suite.options import Component
from memhorizon.core.suite.paths import find_path
from memhorizon.core.suite.schema import Suite
from memhorizon.core.suite.system import System, expand_systems, model_label
from memhorizon.core.training.curriculum import CurriculumShard
from memhorizon.tasks.planning.dtypes import with_dtypes
from memhorizon.tasks.planning.estimate import estimated_tokens
from memhorizon.tasks.planning.job_keys import data_digest, job_key, shard_key
from memhorizon.tasks.planning.planned_model import PlannedModel, pin_model, pin_store_models
from memhorizon.tasks.planning.power import with_detect
from memhorizon.tasks.planning.window_fit import fitted_budget
from memhorizon.tasks.scoring.official.scoring import OfficiallyScoredShard
from memhorizon.tasks.training.network.checks import check_scratch_benchmark, check_size
from memhorizon.tasks.training.recipes import Training
from memhorizon.tasks.training.weights import trainings_of, with_named_weights

_RUNNING_TEXT = ("threeh",)  # benchmarks whose histories are no conversations


@dataclass(frozen=True)
class Plan:
    """A suite's jobs, and what was learned of its data while they were built."""

    suite: Suite
    jobs: list[Job]
    repairs: dict[str, dict[str, int]]  # what was repaired in each data file
    files: set[Path]  # the data files that were read

    @property
    def trainings(self) -> list[Training]:
        """What has to be trained, or found in the home, before the jobs can run."""
        return list(dict.fromkeys(training for job in self.jobs for training in trainings_of(job).values()))

    @property
    def asks_a_files_questions(self) -> bool:
        """Whether a gold answer can be any text. A generated one is a single value."""
        benchmarks = (variant.benchmark for variant in self.suite.variants)
        return any(each.name == "longmemeval" and each.options["data"] for each in benchmarks)


def make_plan(
    suite: Suite,
    has_gpu: Callable[[], bool] = lambda: gpu_count() > 0,
    *,
    is_part: bool = False,
    cache: dict[object, Any] | None = None,
) -> Plan:
    """Returns a job for each model, benchmark shard, budget and system. `has_gpu` speaks for the workers.

    With `is_part`, the suite has only some of the benchmarks that the user gave it. A `cache` keeps
    data files in memory for the next plan.
    """
    suite = with_detect(with_dtypes(suite, has_gpu))
    forget_class_versions()
    values = (value for variant in suite.variants for value in variant.benchmark.options.values())
    paths = (find_path(value, suite.folder) for value in values if isinstance(value, str))
    plan = Plan(suite, [], {}, {path for path in paths if path and path.is_file()})
    with error_context(suite.source):
        for model in suite.models:
            for job in _jobs(plan, model, {} if cache is None else cache):
                plan.jobs.append(with_named_weights(job, suite.folder))
        require(
            is_part or not suite.system_prompt.text or any(job.system_prompt for job in plan.jobs),
            "system_prompt: no benchmark here has a conversation that would follow it; add one, or remove it",
        )
    if suite.system_prompt.path:
        plan.files.add(suite.system_prompt.path)
    return plan


def _jobs(plan: Plan, component: Component[ModelSpec | Endpoint], cache: dict[object, Any]) -> Iterator[Job]:
    suite = plan.suite
    with error_context("model"):
        model = pin_model(component, suite.folder)
        tokenizer = SymbolTokenizer(()) if model.scratch else load_tokenizer(model.files)
    systems = model.resolve(suite.systems)
    for system, budget in product(systems, suite.budgets):
        with error_context(f"{system.place}: {system.label}"):
            model.check(system, budget)
    revision = model.files.revision if model.local else component.options.get("version") or ""
    store_models = {system.label: pin_store_models(system, model, suite.folder) for system in systems}
    sinks = max(system.context.build().reserved() for system in systems)
    setup = BenchmarkSetup(
        tokenizer, suite.distance_unit, 0, suite.folder, sinks, model.local, plan.repairs, plan.files
    )
    for variant in suite.variants:
        benchmark, named = variant.benchmark.build(), model.resolve(variant.systems)
        with error_context(f"{variant.place}: {variant.benchmark.name}"):
            check_scratch_benchmark(benchmark, scratch=model.scratch)
            require(suite.judge or not benchmark.needs_judge, "only a model can score it; add a judge")
            shards = benchmark.shards(replace(setup, seed=variant.seed, skip=variant.skip, cache=cache))
            _check_shards(shards, named, model)
        check_jobs(len(plan.jobs) + len(shards) * len(suite.budgets) * len(named))
        timed_shard = _timed_shard(shards)
        longest_question = max(shard.work.longest_question for shard in shards)
        is_chat = not model.scratch and variant.benchmark.name not in _RUNNING_TEXT
        for shard in shards:
            data = data_digest(shard)
            takes_prompt = is_chat and shard.work.questions and not isinstance(shard, OfficiallyScoredShard)
            system_prompt = suite.system_prompt.text if takes_prompt else ""
            shared_key = shard_key(component, model.files, shard, data, system_prompt)
            prompt_tokens = len(tokenizer.encode(system_prompt)) if system_prompt else 0
            for budget, (system, role) in product(suite.budgets, _systems_for(shard, named)):
                with error_context(f"{system.place or 'budget'}: {system.label}"):
                    model.check(system, budget)
                    check_size(system, budget, shard, model.spec)
                    fitted = fitted_budget(model, system, budget, longest_question)
                    _check_window(system, budget, fitted.window, shard.work, variant.benchmark.name)
                embedders, memory_files = store_models.get(system.label, ({}, None))
                memory_options = system.memory_model.options if system.memory_model else {}
                is_timed = shard is timed_shard and model.local and system in named and not system.oracle
                timings = variant.timings if is_timed else 0
                info = JobInfo(
                    job_key=job_key(shared_key, fitted, system, embedders, memory_files, timings),
                    model=model_label(component),
                    model_revision=revision,
                    budget=budget.label,
                    window=budget.window,
                    distance_unit=suite.distance_unit,
                    system=system.label,
                    description=system.description,
                    role=role,
                    benchmark=variant.benchmark.name,
                    variant=variant.label,
                    track=shard.track,
                    condition=shard.condition,
                    shard=shard.index,
                    accuracy_threshold=benchmark.thresholds().accuracy,
                    ratio_threshold=benchmark.thresholds().perplexity_ratio,
                    pooled=benchmark.pooled,
                    input_price=component.options.get("input_price"),
                    output_price=component.options.get("output_price"),
                    cached_input_price=component.options.get("cached_input_price"),
                    memory_cached_input_price=memory_options.get("cached_input_price"),
                    memory_input_price=memory_options.get("input_price"),
                    memory_output_price=memory_options.get("output_price"),
                    options=json.dumps(variant.settings, default=str),
                    data=data,
                    round=variant.round,
                    id_prefix=variant.id_prefix,
                )
                tokens = estimated_tokens(model, system, fitted, shard.work)
                # A local model reads the system prompt once for a history, and a server with each request.
                tokens += prompt_tokens * (shard.work.histories if model.local else shard.work.questions)
                job = Job(info, model.spec, model.files, embedders, fitted, system, shard, tokens)
                yield replace(job, memory_files=memory_files, timings=timings, system_prompt=system_prompt)


def _timed_shard(shards: list[Shard]) -> Shard | None:
    """Returns the shard to measure latency on: of each track's first, that with the longest history."""

    def suitability(shard: Shard) -> tuple[bool, float]:
        return bool(shard.work.questions), shard.work.stream_tokens / max(1, shard.work.histories)

    first = (shard for shard in shards if shard.index == 0 and not shard.work.searches)
    return max(first, key=suitability, default=None)


def _check_shards(shards: list[Shard], named: list[System], model: PlannedModel) -> None:
    require(
        any(_systems_for(shard, named) for shard in shards), "no system can play it; add one with a store"
    )
    for system in named:
        require(
            any(shard.work.trials > 1 for shard in shards)
            or not any(p.cls.needs_trials for p in system.stores),
            f"{system.name} learns only from failed trials; set trials to 2 or more on agent, toolargs or "
            "tau2, and leave it out of the other benchmarks' systems",
        )
    for shard in shards:
        require(
            model.local or not shard.work.scored_tokens,
            f"the {shard.track} track needs losses, which no endpoint gives; leave it out of tracks",
        )


def _systems_for(shard: Shard, named: list[System]) -> list[tuple[System, Role]]:
    """Returns the systems that run a shard. The references that its scores need join even if not named."""
    work = shard.work
    if isinstance(shard, CurriculumShard):  # the references need a pretrained model
        return [(system, system.role) for system in named]
    if work.searches:
        return [(system, system.role) for system in named if system.stores and not system.placebo]
    systems = [(s, s.role) for s in named if work.questions or (s.context.cls.remembers and not s.placebo)]
    for needed, name in ((work.questions, ACCURACY_REFERENCE), (work.scored_tokens, PERPLEXITY_REFERENCE)):
        if needed and all(system.label != name for system in named):
            systems.append((expand_systems(name)[0], "reference"))
    return systems


def _check_window(system: System, budget: Budget, window: int, work: Work, benchmark: str) -> None:
    """Checks that the window holds the sinks, the slots, the notes and the longest question at once."""
    context = system.context.build()
    if context.role != "reference" and not system.oracle:
        notes = (budget.read_tokens or 0) if system.stores and work.questions else 0
        reserved = window - (context.in_view(window) or window)
        kinds = "sinks and slots" if reserved > context.reserved() else "sinks"
        limit = "window" if window == budget.window else "state_bytes"
        require(
            reserved + notes + work.longest_question <= window,
            f"window ({window}) cannot hold {reserved} {kinds}, {notes} tokens of notes and a "
            f"question of {benchmark} with its answer, {work.longest_question} tokens; raise {limit}"
            + (" or lower read_tokens" if notes else ""),
        )
