"""The Prefect flow of one night: a run, its comparison with the baseline, and any notification."""

import os
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import quote

import httpx
from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed
from tenacity import Retrying, stop_after_delay, wait_fixed

from memhorizon.analysis.regression.baseline_check import (
    QUIET_VERDICTS,
    check_against_baseline,
    markdown_summary,
)
from memhorizon.analysis.regression.changes import Changes
from memhorizon.backends.disk import file_lock
from memhorizon.backends.notifications import notify
from memhorizon.backends.orchestration.nightly_config import FLOW, PATIENCE_SECONDS, NightlyConfig
from memhorizon.backends.orchestration.steps import step, with_retries
from memhorizon.backends.tracking.job_names import full_name
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.backends.webhooks import Notification
from memhorizon.core.errors import InputError, ServiceError, first_line
from memhorizon.core.run.job import Job, JobOutcome
from memhorizon.core.run.patience import PATIENCE_VARIABLE
from memhorizon.core.run.progress import Activity, ProgressListener
from memhorizon.core.suite.schema import load_suite
from memhorizon.flows.launch import launch_run
from memhorizon.flows.report import report
from memhorizon.flows.run import Night, Run
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.planning.plan import Plan, make_plan
from memhorizon.tasks.planning.provenance import run_signature
from memhorizon.tasks.planning.stored_weights import with_stored_weights

_MAX_SILENCE_SECONDS = 60


class _PrefectLog(ProgressListener):
    """Reports progress to the night's log in Prefect."""

    def __init__(self) -> None:
        self._logger = get_run_logger()
        self._said_at = time.monotonic()

    def note(self, text: str) -> None:
        self._said_at = time.monotonic()
        self._logger.info("%s", text)

    stage = note

    def active(self, activity: Activity) -> None:
        if time.monotonic() - self._said_at > _MAX_SILENCE_SECONDS:
            self.note(activity.describe())

    def ended(self, job: Job, outcome: JobOutcome) -> None:
        self.note(f"{full_name(job.info)}: {outcome.status}")


@flow(name=FLOW, persist_result=False)
def night(afresh: bool = True) -> Any:
    """Finishes a night that was interrupted, if there is one. Then, with `afresh`, it runs a new one."""
    config = NightlyConfig.from_environment()
    os.environ.setdefault(PATIENCE_VARIABLE, str(PATIENCE_SECONDS))
    with ExitStack() as stack:
        try:
            # The watchdog takes the lock too, for a moment.
            for attempt in Retrying(stop=stop_after_delay(2), wait=wait_fixed(0.2), reraise=True):
                with attempt:
                    stack.enter_context(file_lock(config.lock("night"), wait=False))
        except BlockingIOError:
            return Cancelled(message="skipped, since another night is running")
        return _run_nights(config, _PrefectLog(), afresh=afresh)


def _run_nights(config: NightlyConfig, progress: ProgressListener, *, afresh: bool) -> Any:
    outcomes: list[Notification] = []
    try:
        load_catalog()
        # The suite's name stays fixed, since its baseline is found by it.
        suite = replace(load_suite(config.suite, config.overrides), name=config.name)
        plan = make_plan(suite, config.placement.has_gpu)
        tracker = with_retries(open_mlflow, progress)(config)
        signature = run_signature(with_stored_weights(plan, config.home), fresh=True, night=True)
        interrupted = tracker.find_interrupted(signature) is not None
        for _ in range(interrupted + afresh):
            outcomes.append(_run_night(config, plan, tracker, progress))
    except Exception as error:
        expected = isinstance(error, InputError | ServiceError)
        reason = str(error) if expected else f"{type(error).__name__}: {first_line(error)}"
        notice = Notification(
            config.name, "stopped", "the night stopped before its end", [reason], links=_links(config)
        )
        outcomes.append(_publish(config, notice, markdown_summary(notice), progress))
        if not expected:
            raise
    message = "; ".join(notice.title for notice in outcomes) or "no night was interrupted"
    if bad := [notice for notice in outcomes if notice.verdict not in QUIET_VERDICTS]:
        return Failed(message=message, name="Regression" if bad[-1].verdict == "regression" else "Failed")
    if any(notice.verdict == "too_few_samples" for notice in outcomes):
        return Completed(message=message, name="TooFewSamples")
    return Completed(message=message)


@step
def open_mlflow(config: NightlyConfig) -> Tracker:
    return Tracker(config.home)


def _run_night(
    config: NightlyConfig, plan: Plan, tracker: Tracker, progress: ProgressListener
) -> Notification:
    """Runs the suite as a subflow, compares it with its baseline, and publishes the outcome."""
    night = Night(config.min_effect, config.reserve)
    with launch_run(plan, config.home, progress, config.placement, fresh=True, night=night) as run:
        notice, changes = check_against_baseline(config.home, config.name, run.results, config.min_effect)
        page = tracker.mlflow.page(run.mlflow_run.run_id)
        notice = replace(notice, links=_links(config, run.mlflow_run.name, page))
        with_retries(record_comparison, progress)(run, tracker, notice, changes)
        published = _publish(config, notice, markdown_summary(notice, changes, run.results), progress)
        with_retries(step(Run.close), progress)(run)
        return published


@step
def record_comparison(run: Run, tracker: Tracker, notice: Notification, changes: Changes | None) -> None:
    """Logs a night's comparison to MLflow, and draws the dashboard with it."""
    if notice.verdict == "baseline":
        tracker.set_baseline(run.mlflow_run.name)
    rows = [asdict(row) for row in changes.rows] if changes else []
    run.mlflow_run.log_verdict(notice.verdict, notice.baseline, rows)
    report(tracker.mlflow.home, tracker, run.mlflow_run.name, run.mlflow_run.attach_dashboard)


def _publish(
    config: NightlyConfig, notice: Notification, markdown: str, progress: ProgressListener
) -> Notification:
    """Notifies of a failure, and stores the summary in Prefect. Failed deliveries are added to the title."""
    undelivered = [] if notice.verdict in QUIET_VERDICTS else notify(config.blocks, notice)
    for line in (notice.subject, *undelivered):
        progress.note(line)
    with suppress(ServiceError):  # MLflow has the verdict, which stands without Prefect
        with_retries(store_summary, progress)("\n\n".join([markdown, *undelivered]))
    title = f"{notice.run}: {notice.title}" if notice.run else notice.title
    return replace(notice, title="; ".join([title, *undelivered]))


@step
def store_summary(markdown: str) -> None:
    try:
        create_markdown_artifact(markdown, description="Summary")
    except httpx.HTTPError as error:
        raise ServiceError(f"Prefect went away ({first_line(error)})") from error


def _links(config: NightlyConfig, run: str | None = None, mlflow_page: str | None = None) -> dict[str, str]:
    dashboard = f"/#run={quote(run, safe='')}" if run else "/"
    paths = {"Dashboard": dashboard, "MLflow": mlflow_page, "Prefect": f"/runs/flow-run/{flow_run.id}"}
    return {name: config.pages[name] + path for name, path in paths.items() if path and name in config.pages}
