"""Describes a plan well enough to reproduce it, and to recognise it after an interruption."""

import hashlib
import platform
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from memhorizon.backends.hardware import describe_machine
from memhorizon.core.run.versions import VERSION, code_version, digest, library_versions
from memhorizon.tasks.planning.plan import Plan


def run_signature(plan: Plan, *, fresh: bool, night: bool) -> str:
    """Returns a hash of the plan. Only an interrupted run with the same one is resumed."""
    judge = plan.suite.judge and plan.suite.judge.label
    # The options that matter are in a job's key, and a writer's max_cost may be raised for a resumed run.
    jobs = [asdict(job.info) | {"options": None} for job in plan.jobs]
    return digest(plan.suite.name, jobs, judge, asdict(plan.suite.gate), fresh, night)


def run_details(plan: Plan) -> dict[str, Any]:
    """Returns what `plan.json` stores beside the jobs."""
    suite = plan.suite
    versions = {"memhorizon": VERSION, "code": code_version(), "python": platform.python_version()}
    pinned = {files for job in plan.jobs for files in job.all_files}
    return {
        "suite": suite.document,
        "models": [model.options for model in suite.models],
        "judge": suite.judge and suite.judge.options,
        "budgets": [asdict(budget) for budget in suite.budgets],
        "systems": {s.label: [{part.name: part.options} for part in s.parts] for s in suite.systems},
        "benchmarks": [{v.benchmark.name: v.benchmark.options, "seed": v.seed} for v in suite.variants],
        "revisions": dict(sorted((files.location, files.revision) for files in pinned)),
        "weights": {
            job.info.system: part.weights.about | {"digest": part.weights.digest}
            for job in plan.jobs
            for part in job.system.parts
            if part.weights
        },
        "data": {str(path): _sha256(path) for path in sorted({path.resolve() for path in plan.files})},
        "repairs": plan.repairs,
        "gate": asdict(suite.gate),
        "versions": versions | library_versions(),
        "packages": dict(sorted((str(found.name), str(found.version)) for found in distributions())),
        "hardware": describe_machine(),  # the driver's; each job records its worker's
    }


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
