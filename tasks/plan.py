"""Cuts a suite into jobs. Whatever can be refused is refused here, before anything starts."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

from memhorizon.backends.readers.architecture import check_context
from memhorizon.backends.readers.files import load_config, load_tokenizer, locate
from memhorizon.core.benchmark import Setting, Shard, Work
from memhorizon.core.budget import Budget
from memhorizon.core.context import Role
from memhorizon.core.errors import at, require
from memhorizon.core.job import CEILING, PERPLEXITY_REFERENCE, Job, JobInfo
from memhorizon.core.model import ModelFiles, ModelSpec
from memhorizon.core.options import Part
from memhorizon.core.suite import Suite
from memhorizon.core.system import System, systems
from memhorizon.tasks.keys import code_version, digest, shard_digest, system_digest


@dataclass(frozen=True)
class Plan:
    suite: Suite
    jobs: list[Job]  # grouped by model, so that a worker loads each once


def make_plan(suite: Suite) -> Plan:
    with at(suite.source):
        embeddings = {system.label: _embedding_files(system, suite) for system in suite.systems}
        return Plan(suite, [job for model in suite.models for job in _jobs(suite, model, embeddings)])


def _jobs(
    suite: Suite, model: Part[ModelSpec], embeddings: dict[str, dict[str, ModelFiles]]
) -> Iterator[Job]:
    spec = model.build()
    with at("model"):
        files = locate(spec.name, spec.revision, suite.folder)
        config, tokenizer = load_config(files), load_tokenizer(files)
    for system, budget in product(suite.systems, suite.budgets):
        with at(f"{system.place}: {system.label}"):
            check_context(config, system.context.build(), budget.window)

    sinks = max(system.context.build().reserved() for system in suite.systems)
    for variant in suite.variants:
        benchmark = variant.benchmark.build()
        with at(f"{variant.place}: {variant.benchmark.name}"):
            shards = benchmark.shards(
                Setting(tokenizer, suite.distance_unit, variant.seed, suite.folder, sinks)
            )
        for shard in shards:
            content = digest(
                code_version(), files.revision, spec.dtype, spec.device, spec.chunk, shard_digest(shard)
            )
            for budget, (system, role) in product(suite.budgets, _cast(suite.systems, shard)):
                with at(f"{system.place or 'budget'}: {system.label}"):
                    _check_fit(config, system, budget, shard.work)
                embedding_files = embeddings.get(system.label, {})
                revisions = {name: found.revision for name, found in embedding_files.items()}
                info = JobInfo(
                    job_key=digest(content, asdict(budget), system_digest(system), revisions),
                    model=model.label,
                    model_revision=files.revision,
                    budget=budget.label,
                    window=budget.window,
                    distance_unit=suite.distance_unit,
                    system=system.label,
                    role=role,
                    benchmark=variant.benchmark.name,
                    variant=variant.label,
                    track=shard.track,
                    condition=shard.condition,
                    shard=shard.index,
                    accuracy_threshold=benchmark.thresholds().accuracy,
                    ratio_threshold=benchmark.thresholds().perplexity_ratio,
                )
                yield Job(
                    info,
                    spec,
                    files,
                    embedding_files,
                    budget,
                    system,
                    shard,
                    _tokens(system, budget, shard.work),
                )


def _cast(named: list[System], shard: Shard) -> list[tuple[System, Role]]:
    """The systems that play a shard. Those that the scores are read against join even if not named."""
    cast = [(system, system.role) for system in named if shard.work.questions or system.context.cls.remembers]
    for needed, name in ((shard.work.questions, CEILING), (shard.work.scored_tokens, PERPLEXITY_REFERENCE)):
        if needed and all(system.label != name for system in named):
            cast.append((systems(name)[0], "reference"))
    return cast


def _check_fit(config: Any, system: System, budget: Budget, work: Work) -> None:
    context = system.context.build()
    check_context(config, context, budget.window)
    if context.role != "reference":
        notes = (budget.read_tokens or 0) if system.stores and work.questions else 0
        require(
            context.reserved() + notes + work.longest_question <= budget.window,
            f"window ({budget.window}) cannot hold {context.reserved()} sinks, {notes} tokens of notes and a "
            f"question of {work.longest_question} tokens; raise window"
            + (" or lower read_tokens" if notes else ""),
        )


def _embedding_files(system: System, suite: Suite) -> dict[str, ModelFiles]:
    with at(f"{system.place}: {system.label}"):
        names = [name for part in system.stores for name in part.build().embedding_models()]
        return {name: locate(name, None, suite.folder) for name in names}


def _tokens(system: System, budget: Budget, work: Work) -> int:
    notes = budget.window // 4 if budget.read_tokens is None else budget.read_tokens
    if system.stores:
        work = replace(work, question_tokens=work.question_tokens + notes * work.questions * 7 // 8)
    return system.context.build().model_tokens(work, budget.window)
