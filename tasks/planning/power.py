"""Says which fall a suite can detect, and sizes a suite for its `detect`."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from memhorizon.core.errors import error_context, require
from memhorizon.core.run.job import Job
from memhorizon.core.suite.limits import check_generated_size
from memhorizon.core.suite.registry import is_built_in
from memhorizon.core.suite.schema import Suite, Variant
from memhorizon.tasks.benchmarks.options import twin_pairs

NOISE = 0.1  # the share of facts on which two runs are assumed to differ by chance
_MAX_FACTS = 10**6


class Power(NamedTuple):
    name: str
    facts: int  # or a file's questions
    fall: float | None  # None if not even a collapse would be found


def power_of(suite: Suite, jobs: list[Job]) -> Iterator[Power]:
    """Yields the fall that `compare` finds four times in five, on each benchmark that asks questions."""
    for variant in suite.variants:
        name, questions = variant.benchmark.name, Counter[object]()
        for info, work in ((job.info, job.shard.work) for job in jobs):
            if (info.benchmark, info.variant) == (name, variant.label) and work.questions:
                scored = work.histories if variant.benchmark.cls.scores_histories else work.questions
                questions[info.model, info.budget, info.system, info.track, info.condition] += scored
        if questions:
            distances = len(variant.benchmark.options.get("distances") or [None])
            facts = variant.benchmark.build().facts() or max(1, min(questions.values()) // distances)
            yield Power(f"{name} ({variant.label})" if variant.label else name, facts, _fall(suite, facts))


def with_detect(suite: Suite) -> Suite:
    """Raises each generated benchmark's `samples` until it can detect the suite's `detect`."""
    if (wanted := suite.detect) is None:
        return suite
    needed = bisect_left(
        range(_MAX_FACTS), True, lo=1, key=lambda facts: (_fall(suite, facts) or 2) <= wanted
    )
    with error_context(suite.source), error_context("detect"):
        require(needed < _MAX_FACTS, f"no number of samples finds a fall of {wanted:g}; raise it")
        facts = [variant.generated_facts() for variant in suite.variants]
        require(
            any(facts), "no benchmark here generates its questions; remove it, and size a file with limit"
        )
        variants = [
            _resized(variant, needed / has, suite) if has and has < needed else variant
            for variant, has in zip(suite.variants, facts, strict=True)
        ]
    return replace(suite, variants=variants)


def _resized(variant: Variant, times: float, suite: Suite) -> Variant:
    twins = twin_pairs(variant.benchmark.options["samples"])
    resized = variant.with_options(samples=2 * math.ceil(twins * times))
    if is_built_in(variant.benchmark.cls):
        check_generated_size(resized.benchmark.options, suite.distance_unit)
    return resized


def _fall(suite: Suite, facts: int) -> float | None:
    from memhorizon.analysis.statistics import paired  # SciPy takes a while to import
    from memhorizon.analysis.statistics.min_effect import MIN_EFFECT

    tests = len(suite.models) * len(suite.budgets) * sum(map(_main_tests, suite.variants))
    return paired.detectable_fall(facts, facts, NOISE, paired.HEADLINE_ALPHA / tests, MIN_EFFECT)


def _main_tests(variant: Variant) -> int:
    """Returns the most main scores that `compare` tests, those of `oracle` included."""
    options = variant.benchmark.options
    tracks = len(options["tracks"]) if variant.benchmark.name == "threeh" else 1
    return (len(variant.systems) + 1) * (tracks + ("paraphrase" in options.get("conditions", ())))
