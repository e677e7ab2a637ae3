"""Plans a single system as a run would, for the conformance checks and the proxy."""

from memhorizon.core.errors import require
from memhorizon.core.run.job import Job
from memhorizon.core.suite import registry
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.suite.system import expand_systems
from memhorizon.tasks.planning.plan import Plan, make_plan

_WINDOW = 256


def plan_single_system(entry: object, model: object, budget: object = None, *, trials: bool = False) -> Plan:
    """Plans a suite with one entry in `systems`. Its benchmark only serves to give each system a job.

    Without `trials`, a store that learns only from failed trials is refused.
    """
    systems = expand_systems(entry)
    is_network = any(system.context.cls in registry.architecture.classes.values() for system in systems)
    require(not is_network, "a network that is trained from scratch reads no text; run it in a suite")
    size = {"samples": 2, "distances": [1]}
    needed = any(part.cls.needs_trials for system in systems for part in system.stores)
    benchmark = {"toolargs": size | {"trials": 2}} if trials and needed else {"longmemeval": size}
    budget = {"window": _WINDOW, "read_tokens": 64} if budget is None else budget
    suite = {"model": model, "budget": budget, "systems": [entry], "benchmarks": [benchmark]}
    # Its histories stay short, however wide the window.
    return make_plan(load_suite(suite | {"distance_unit": _WINDOW}))


def named_jobs(plan: Plan) -> list[Job]:
    """Returns the jobs of the suite's own systems, without the references that the plan added."""
    names = {system.name for system in plan.suite.systems}
    return [job for job in plan.jobs if job.system.name in names]
