from types import SimpleNamespace

import pytest

from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.dry_run.stand_ins import NoScorer
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.scoring.job_outcome import score_job
from memhorizon.tasks.scoring.judge.llm import LLMJudge
from tests import stored
from tests.server import completion, serving


@pytest.fixture
def run(model_folder, tmp_path_factory):
    """Plans, plays, judges and stores one system's jobs. `read` and `judge` reply to a last message."""

    def run(benchmark, read, judge=lambda _: "yes", *, system="dense", window=2048, **endpoints):
        def reply(body):
            said = (read if body["model"] == "m" else judge)(body["messages"][-1]["content"])
            return completion(said, usage=None) if isinstance(said, str) else said

        with serving(reply) as server:
            shared = {"url": server.url, "retries": 0, "reasoning_tokens": 0, "concurrency": 4}
            suite = {
                "model": shared | {"name": "m", "tokenizer": str(model_folder)} | endpoints.get("model", {}),
                "judge": shared | {"name": "gpt-4o-2024-08-06"} | endpoints.get("judged_by", {}),
                "budget": {"window": window, "read_tokens": 32},
                "systems": [system],
                "benchmarks": [benchmark],
                "seed": 1000,
            }
            plan = make_plan(load_suite(suite))
            jobs, spec = [job for job in plan.jobs if job.system.name == system], plan.suite.judge.build()
            with Gateway([spec]) as gateway:
                scorer = LLMJudge(spec.name, spec, gateway.send, NoScorer())
                scored = [score_job(job, run_job(job), scorer, regrade=True)[0] for job in jobs]
        kept = [stored.job(system, result.samples, pooled=True) for result in scored]
        results = stored.results(tmp_path_factory.mktemp("home"), *kept)
        return SimpleNamespace(
            read=[body for body in server.bodies if body["model"] == "m"],
            judged=[body for body in server.bodies if body["model"] != "m"],
            samples={sample.sample_id: sample for result in scored for sample in result.samples},
            scores={(row["metric"], row["condition"]): row["value"] for row in results.scores.to_dicts()},
            label=results.comparability.row(0, named=True),
            meter=scored[0].meter,
            jobs=kept,
        )

    return run
