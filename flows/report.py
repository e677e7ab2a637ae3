"""Rebuilds DuckDB and the dashboard from MLflow."""

from collections.abc import Iterator
from contextlib import contextmanager

from memhorizon.analysis.results import Results, derive_views, read_results
from memhorizon.backends import warehouse
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.core.disk import locked, naming_a_full_disk
from memhorizon.core.home import Home
from memhorizon.dashboards.page import write_dashboard


def report(home: Home, tracker: Tracker, run: str | None = None) -> Results:
    """The dashboard shows `run`, or else the newest."""
    with _publishing(home):
        results = _build(home, tracker, run)
        write_dashboard(results, home.dashboard)
    return results


def rebuild(home: Home, tracker: Tracker, run: str | None = None) -> Results:
    """DuckDB alone."""
    with _publishing(home):
        return _build(home, tracker, run)


@contextmanager
def _publishing(home: Home) -> Iterator[None]:
    # Without the lock, a slower and older build could be published over a newer one.
    with naming_a_full_disk(home.path), locked(home.path / "report.lock"):
        yield


def _build(home: Home, tracker: Tracker, run: str | None) -> Results:
    with warehouse.building(home) as db:
        warehouse.load(db, tracker.runs())
        derive_views(db)
    with warehouse.reading(home) as db:
        return read_results(db, run)
