"""Opens the gateway and the judge of a run. Both come after the run itself, whose cap covers their spend."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from memhorizon.backends.disk import write_atomically
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.models.endpoint.gateway.journal import Journal
from memhorizon.backends.tracking.suite_run import OPEN_SECONDS, SuiteRun
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import endpoints_of
from memhorizon.core.run.patience import patience_seconds
from memhorizon.core.run.progress import ProgressListener
from memhorizon.core.run.versions import digest
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.benchmarks.logs.written import writer_of
from memhorizon.tasks.benchmarks.tau2.rollout import user_of
from memhorizon.tasks.planning.plan import Plan

if TYPE_CHECKING:
    from memhorizon.tasks.scoring.judge.llm import LLMJudge


def open_gateway(plan: Plan, home: Home, run: SuiteRun, *, fresh: bool) -> Gateway:
    """A new run goes on from its suite's pilot. Pinned replies also come from runs that never ended whole."""
    endpoints, path = _endpoints(plan), run.journal_path
    if not fresh and not path.exists():
        with suppress(FileNotFoundError):
            write_atomically(path, pilot_path(plan, home).read_bytes())  # it goes once the judge has passed
    reuses = not fresh and any(endpoint.version for endpoint in endpoints)
    earlier = sorted(set(home.journal.glob("*.jsonl")) - {path}) if reuses else []
    home.journal.mkdir(exist_ok=True)
    journal = Journal(path if endpoints else None, earlier, private=_hides_text(plan))
    return Gateway(endpoints, journal, patience_seconds())


def open_pilot(plan: Plan, home: Home) -> Gateway:
    for endpoint in _endpoints(plan):
        endpoint.check_key()
    home.create()
    journal = Journal(pilot_path(plan, home), private=_hides_text(plan))
    return Gateway(_endpoints(plan), journal, patience_seconds())


def _endpoints(plan: Plan) -> list[Endpoint]:
    judges = [plan.suite.judge.build()] if plan.suite.judge else []
    return [*endpoints_of(plan.jobs), *judges, *writers_of(plan), *users_of(plan)]


def writers_of(plan: Plan) -> list[Endpoint]:
    return list(dict.fromkeys(writer for job in plan.jobs if (writer := writer_of(job.shard))))


def users_of(plan: Plan) -> list[Endpoint]:
    return list(dict.fromkeys(user for job in plan.jobs if (user := user_of(job.shard))))


def _hides_text(plan: Plan) -> bool:
    return any(job.shard.hides_text for job in plan.jobs)


def pilot_path(plan: Plan, home: Home) -> Path:
    return recent_journal(home, f"pilot-{digest(plan.suite.name)}")


def recent_journal(home: Home, name: str) -> Path:
    """Returns the path of a journal that belongs to no run. It is kept for as long as a run stays open."""
    path = home.journal / f"{name}.jsonl"
    with suppress(FileNotFoundError):
        if time.time() - path.stat().st_mtime > OPEN_SECONDS:
            path.unlink()
    return path


def check_judge(plan: Plan, gateway: Gateway, run: SuiteRun, progress: ProgressListener) -> "LLMJudge | None":
    """Returns the run's judge, if it has one. One that is unfit or away stops the run before any job."""
    if not plan.suite.judge:
        return None
    from memhorizon.tasks.scoring.scorer import calibrated_judge

    progress.stage("showing the judge right and wrong answers")
    try:
        judge = calibrated_judge(plan.suite.judge, gateway.send)
    except InputError:
        run.discard()
        raise
    if judge.outage:
        run.end("KILLED")
        raise ServiceError(f"{judge.outage.detail}. No job was started")
    progress.note(f"the judge {judge.calibration}")
    return judge
