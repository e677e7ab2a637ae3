"""Plans the rounds of a pick. Each asks new questions, from every benchmark in the same proportions."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from memhorizon.analysis.pick.decision import Setting
from memhorizon.analysis.pick.schedule import FACTS_PER_STEP, steps_before, steps_in
from memhorizon.analysis.pick.usage import Goal
from memhorizon.core.errors import InputError, require
from memhorizon.core.run.job import Job, endpoints_of
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.suite.schema import Suite, Variant
from memhorizon.core.suite.system import System
from memhorizon.tasks.benchmarks.chat.sampling import NoQuestionsLeftError
from memhorizon.tasks.pick.options import PickOptions, at_distance
from memhorizon.tasks.pick.serving import proxy_command, why_no_command
from memhorizon.tasks.planning.draws import is_paged, redrawn
from memhorizon.tasks.planning.plan import Plan, make_plan

_QUESTIONS_PER_STEP = 2 * FACTS_PER_STEP
_SEARCHES = {"bm25": "keyword", "embedding": "meaning", "fused": "keyword and meaning"}
_CPU_MINUTES, _MINUTES = 9, 60  # the default time limits


@dataclass(eq=False)
class Rounds:
    options: PickOptions
    suite: Suite
    has_gpu: Callable[[], bool]
    notes: tuple[str, ...] = ()
    cache: dict[object, Any] = field(default_factory=dict)
    first: Plan = field(init=False)

    def __post_init__(self) -> None:
        first = self.plan(1)
        require(first and first.jobs, "no benchmark of the suite asks questions; add one that does")
        assert first
        self.first = first
        if self.options.cost_per_1000 is not None:
            endpoints = endpoints_of(first.jobs)
            require(
                endpoints and all(each.input_price is not None for each in endpoints),
                "a limit on money needs an endpoint with prices; give --prices, or remove it",
            )

    @classmethod
    def of(cls, options: PickOptions, has_gpu: Callable[[], bool]) -> Self:
        errors, cache = [], dict[object, Any]()
        for suite, notes in _suites_to_try(options):
            try:
                return cls(options, suite, has_gpu, notes, cache)
            except InputError as error:
                errors.append(error)
        raise options.reworded(errors[0])

    def plan(self, number: int) -> Plan | None:
        """Returns a round's jobs for all candidates, or None if some benchmark has no more questions."""
        variants = [_drawn(variant, number) for variant in self.suite.variants]
        if None in variants:
            return None
        suite = replace(self.suite, variants=list(filter(None, variants)))
        try:
            plan = make_plan(suite, self.has_gpu, cache=self.cache)
        except NoQuestionsLeftError:
            return None
        return replace(plan, jobs=[job for job in plan.jobs if job.shard.work.questions])

    @property
    def goal(self) -> Goal:
        files = [
            each.benchmark.name
            for each in self.suite.variants
            if not each.generated_facts() and is_paged(each)
        ]
        return Goal(self.options.margin, self.options.cost_per_1000, self.options.latency_ms, tuple(files))

    @property
    def candidates(self) -> dict[str, Job]:
        """A job of each candidate, by its label."""
        return {job.info.system: job for job in self.first.jobs if job.info.role == "system"}

    @property
    def minutes(self) -> float:
        model = self.first.jobs[0].model
        on_cpu = isinstance(model, ModelSpec) and (model.device == "cpu" or not self.has_gpu())
        return self.options.minutes or (_CPU_MINUTES if on_cpu else _MINUTES)

    @property
    def setting(self) -> Setting:
        obstacles = {name: why for name, job in self.candidates.items() if (why := why_no_command(job))}
        commands = {
            name: proxy_command(job) for name, job in self.candidates.items() if name not in obstacles
        }
        summaries = {name: _summary(job.system) for name, job in self.candidates.items()}
        return Setting("; ".join(self._limits()), summaries, commands, obstacles, self.notes)

    def _limits(self) -> Iterator[str]:
        (budget,), unit, options = self.suite.budgets, self.suite.distance_unit, self.options
        yield f"a window of {budget.window:,} tokens"
        distances = {d for each in self.suite.variants for d in each.benchmark.options.get("distances") or ()}
        if distances:
            yield f"facts from {', '.join(f'{each * unit:,.0f}' for each in sorted(distances))} tokens back"
        limits = {
            "{} tokens of notes": budget.read_tokens,
            "{} bytes in stores": budget.external_bytes,
            "{} bytes of state": budget.state_bytes,
            "{} tokens of a memory model for each token of history": budget.write_tokens,
            "{} tokens of a memory model for a read": budget.read_model_tokens,
            "{} for 1,000 questions": options.cost_per_1000,
            "{} ms for an answer": options.latency_ms,
        }
        for text, limit in limits.items():
            if limit is not None:
                yield "at most " + text.format(f"{limit:,}".removesuffix(".0"))


def _suites_to_try(options: PickOptions) -> Iterator[tuple[Suite, tuple[str, ...]]]:
    """Logs may be too short for the default distance."""
    suite, notes = options.load(), tuple[str, ...]()
    if not options.suite and options.write_tokens is None:
        notes = ("Memories that write with a model were not tried; --write-tokens 16 adds them.",)
    yield suite, notes
    if options.logs and options.has_default_distance:
        yield at_distance(suite, "2W"), ("The logs are too short for 4 windows, so facts are 2 back.", *notes)
        joined = replace(suite, variants=[variant.with_options(join=True) for variant in suite.variants])
        note = "The logs' histories are all short, so they were joined. Such traffic may need no memory."
        yield joined, (note, *notes)


def _summary(system: System) -> str:
    """Says what a system does, by the docstrings of its stores, or else of its context."""
    parts = system.stores or [system.context]
    if [part.name for part in parts] == ["retrieval"]:  # most candidates are, and differ in these options
        options = parts[0].options
        rechecked = ", rechecked by a reranker" if options["reranker"] else ""
        return (
            f"It keeps every {options['record']}, and shows the model up to {options['k']} that best match "
            f"the question, by {_SEARCHES[options['search']]}{rechecked}."
        )
    lines = (inspect.cleandoc(part.cls.__doc__ or "").partition("\n")[0] for part in parts)
    # A dataclass without a docstring has its signature there.
    return " ".join(line.replace("`", "") for line in lines if line.endswith("."))


def _drawn(variant: Variant, number: int) -> Variant | None:
    size, before = (_QUESTIONS_PER_STEP * steps(number) for steps in (steps_in, steps_before))
    variant = replace(variant, round=number)
    if variant.generated_facts():
        variant = variant.with_options(samples=size)
        return variant if number == 1 else redrawn(variant, number - 1, f"round{number}")
    if is_paged(variant):
        limit = min(size, (variant.benchmark.options["limit"] or before + size) - before)
        paged = replace(
            variant.with_options(limit=limit), skip=before, timings=variant.timings * (number == 1)
        )
        return paged if limit > 0 else None
    return variant if number == 1 else None
