"""Times the report and the first view on a year of nights.

One real run is logged again for each night, through MLflow's client, with a twentieth of its answers flipped.
Filling the home takes about twenty minutes, and is done once for each --home.
"""

import argparse
import random
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median
from typing import Any

from playwright.sync_api import sync_playwright

import memhorizon
from memhorizon.analysis.mlflow_metrics import job_metrics
from memhorizon.analysis.regression.compare import compare_in
from memhorizon.backends import warehouse
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import JobResult
from memhorizon.core.suite.schema import load_suite
from memhorizon.flows.report import rebuild, report
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.planning.plan import make_plan

_SUITE, _OVERRIDES = "quick", ["threeh.samples=32", "threeh.distances=[0.25, 0.5, 1, 2, 4, 8]"]
_FLIPPED = 0.05
# Playwright's own waits look only twice a second.
_DRAWN = """async () => {
    while (!document.querySelector("main[aria-busy=false]")) await new Promise(requestAnimationFrame);
    if (!document.querySelector("main table")) throw new Error(document.body.innerText);
    await new Promise(requestAnimationFrame);
}"""


def with_noise(result: JobResult, rng: random.Random) -> JobResult:
    samples = [
        replace(sample, correct=not sample.correct)
        if sample.correct is not None and rng.random() < _FLIPPED
        else sample
        for sample in result.samples
    ]
    return replace(result, samples=samples)


def fill(home: Home, nights: int) -> None:
    if not home.mlflow.is_file():
        memhorizon.run(_SUITE, home.path, overrides=_OVERRIDES)
    load_catalog()
    tracker, jobs = Tracker(home), make_plan(load_suite(_SUITE, _OVERRIDES)).jobs
    *later, real = tracker.runs()
    infos, results = [job.info for job in real.jobs], [job.complete_result() for job in real.jobs]
    tracker.set_baseline(real.name)
    changes: list[dict[str, Any]] = later[0].changes if later else []
    for night in range(len(later) + 1, nights):
        rng = random.Random(1000 + night)
        suite_run = tracker.open_run(_SUITE, infos, {}, signature=str(night), lease="0" * 32, night=True)
        for index, (job, stored, result) in enumerate(zip(jobs, real.jobs, results, strict=True)):
            if result is None:
                raise RuntimeError(f"the real run lacks {stored.info.name}")
            result = with_noise(result, rng)
            suite_run.log_job(
                index, replace(job, info=stored.info), stored.outcome, result, job_metrics(result)
            )
        suite_run.end("FINISHED")
        if not changes:  # every night stores as many tests, so one night's serve for all
            rebuild(home, tracker)
            with warehouse.reading(home) as db:
                changes = [asdict(row) for row in compare_in(db, real.name, suite_run.name).rows]
        suite_run.log_verdict("no_regression", real.name, changes)
        suite_run.close()


def time_report(home: Home, *options: str) -> float:
    """The whole command, with no DuckDB file and no page to start from."""
    home.results.unlink(missing_ok=True)
    home.dashboard.unlink(missing_ok=True)
    start = time.perf_counter()
    command = [sys.executable, "-m", "memhorizon", "report", "--home", str(home.path), *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def time_new_night(home: Home) -> float:
    """The newest run is hidden from one report, so that the timed one meets it for the first time."""
    tracker = Tracker(home)
    newest = warehouse.query(home, "SELECT arg_max(mlflow_run_id, started) FROM runs")[0][0].as_py()
    tracker.mlflow.client.delete_run(newest)
    try:
        report(home, tracker)
    finally:
        tracker.mlflow.client.restore_run(newest)
    return time_report(home)


def time_view(home: Home, fragment: str) -> float:
    """From asking a browser with an empty cache for the file, until every chart of the view is drawn."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        time.sleep(3)  # the browser goes on starting, on the same cores, after it says that it is ready
        start = time.perf_counter()
        page.goto(f"{home.dashboard.as_uri()}#{fragment}")
        page.evaluate(_DRAWN)
        return time.perf_counter() - start


def _summary(seconds: list[float]) -> str:
    return f"{median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    home = Home(args.home.resolve())
    fill(home, args.nights)
    if not args.repeats:
        return
    fresh = [time_report(home, "--fresh") for _ in range(args.repeats)]
    nightly = [time_new_night(home) for _ in range(args.repeats)]
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    counts = ", ".join(f"(SELECT count(*) FROM {view}) AS {view}" for view in ("runs", "jobs", "samples"))
    print(warehouse.query(home, f"SELECT {counts}").to_pylist()[0])
    print(f"report with one new night: {_summary(nightly)}")
    print(f"report --fresh: {_summary(fresh)}, {memory:,.0f} MB at the peak")
    folder = sum(path.stat().st_size for path in home.dashboard.parent.rglob("*.js"))
    print(f"page: {home.dashboard.stat().st_size / 1e6:.1f} MB, and {folder / 1e6:.0f} MB beside it")
    oldest = warehouse.query(home, "SELECT arg_min(run, started) FROM runs")[0][0]
    for fragment in ("view=overview", f"view=overview&run={oldest}", "view=samples", "view=trends"):
        print(f"{fragment}: {_summary([time_view(home, fragment) for _ in range(args.repeats)])}", flush=True)


if __name__ == "__main__":
    main()
