"""Opens the gateway and the judge of a run. Both come after the run itself, whose cap covers their spend."""

from typing import TYPE_CHECKING

from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.models.endpoint.gateway.journal import Journal
from memhorizon.backends.tracking.suite_run import SuiteRun
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.run.job import endpoints_of
from memhorizon.core.run.patience import patience_seconds
from memhorizon.core.run.progress import ProgressListener
from memhorizon.tasks.planning.plan import Plan

if TYPE_CHECKING:
    from memhorizon.tasks.scoring.judge.llm import LLMJudge


def open_gateway(plan: Plan, run: SuiteRun, *, fresh: bool) -> Gateway:
    """A pinned endpoint's replies are also taken from the journals of other runs that never ended whole."""
    endpoints = [*endpoints_of(plan.jobs), *([plan.suite.judge.build()] if plan.suite.judge else [])]
    path = run.journal_path
    path.parent.mkdir(exist_ok=True)
    reuses = not fresh and any(endpoint.version for endpoint in endpoints)
    earlier = sorted(set(path.parent.glob("*.jsonl")) - {path}) if reuses else []
    return Gateway(endpoints, Journal(path if endpoints else None, earlier), patience_seconds())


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
