"""Plans further questions from a suite's benchmarks, for the rounds of `pick` and for a night's reserve."""

from collections.abc import Callable
from dataclasses import replace

from memhorizon.core.run.job import RESERVE
from memhorizon.core.suite.registry import is_built_in
from memhorizon.core.suite.schema import Variant
from memhorizon.tasks.planning.plan import Plan, make_plan

_SEED_STRIDE = 100_000  # between draws, so that none has the seed of another variant


def is_paged(variant: Variant) -> bool:
    """Whether it asks a file's questions in a random order, of which `limit` takes the first."""
    return is_built_in(variant.benchmark.cls) and "limit" in variant.benchmark.options


def redrawn(variant: Variant, draw: int, name: str) -> Variant:
    """Returns a generated variant with other questions, whose ids start with `name`. It is not timed."""
    return replace(variant, seed=variant.seed + draw * _SEED_STRIDE, id_prefix=f"{name}/", timings=0)


def reserve_plan(plan: Plan, has_gpu: Callable[[], bool]) -> Plan:
    """Plans as many new questions again as the generated benchmarks have."""
    variants = [
        replace(redrawn(variant, -1, RESERVE), label=", ".join(filter(None, (variant.label, RESERVE))))
        for variant in plan.suite.variants
        if variant.generated_facts()
    ]
    reserve = make_plan(replace(plan.suite, variants=variants, detect=None), has_gpu, is_part=True)
    return replace(reserve, jobs=[job for job in reserve.jobs if job.shard.work.questions])
