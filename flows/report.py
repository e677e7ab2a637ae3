"""Rebuilds DuckDB and the dashboard from MLflow."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from memhorizon.analysis.results import Results, read_results
from memhorizon.analysis.views.build import derive_views
from memhorizon.backends import warehouse
from memhorizon.backends.disk import explain_full_disk, file_lock
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.backends.warehouse import build
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.run.home import Home
from memhorizon.dashboards.page import Dashboard

_REFRESH_SECONDS = 10


def report(
    home: Home,
    tracker: Tracker,
    run: str | None = None,
    attach: Callable[[bytes], None] | None = None,
    *,
    fresh: bool = False,
) -> Results:
    """Builds DuckDB and the dashboard, which opens on `run` or else the newest. `attach` gets that page."""
    with _report_lock(home):
        if fresh:
            home.view_cache.unlink(missing_ok=True)
            shutil.rmtree(home.dashboard_data, ignore_errors=True)
        results = _build(home, tracker, run)
        with warehouse.reading(home) as db:
            dashboard = Dashboard(db, home, results.run, tracker.mlflow.ui, tracker.mlflow.runs_path)
        dashboard.publish()
        if attach:
            attach(dashboard.single_file())
    return results


class PageRefresher:
    """Rebuilds the dashboard while a run is in progress. It takes at most a tenth of the time."""

    def __init__(self, home: Home, tracker: Tracker) -> None:
        self._home, self._tracker = home, tracker
        self._shown: object = {}
        self._due = time.monotonic()

    def poll(self) -> None:
        if (started := time.monotonic()) < self._due:
            return
        with suppress(ServiceError, InputError):  # MLflow may be away, or the run may have no plan yet
            if (progress := self._tracker.progress_of_running()) != self._shown:
                report(self._home, self._tracker)
                self._shown = progress
        self._due = started + max(_REFRESH_SECONDS, 10 * (time.monotonic() - started))


def rebuild(home: Home, tracker: Tracker, run: str | None = None) -> Results:
    """Builds DuckDB alone."""
    with _report_lock(home):
        return _build(home, tracker, run)


@contextmanager
def _report_lock(home: Home) -> Iterator[None]:
    # Without the lock, a slower and older build could be published over a newer one.
    with explain_full_disk(home.path), file_lock(home.path / "report.lock"):
        yield


def _build(home: Home, tracker: Tracker, run: str | None) -> Results:
    with build.building(home) as db:
        build.load(db, tracker.runs())
        derive_views(db, home.view_cache)
    with warehouse.reading(home) as db:
        return read_results(db, run)
