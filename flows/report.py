"""Rebuilds DuckDB and the dashboard from MLflow."""

from filelock import FileLock

from memhorizon.analysis.results import Results, derive_views, read_results
from memhorizon.backends import warehouse
from memhorizon.backends.tracking import Tracker
from memhorizon.core.home import Home
from memhorizon.dashboards.page import write_dashboard


def report(home: Home, tracker: Tracker, run: str | None = None) -> Results:
    """The dashboard shows `run`, or else the newest."""
    # Without the lock, a slower and older build could be published over a newer one.
    with FileLock(home.path / "report.lock"):
        with warehouse.building(home) as db:
            warehouse.load(db, tracker.runs())
            derive_views(db)
        with warehouse.reading(home) as db:
            results = read_results(db, run)
        write_dashboard(results, home.dashboard)
    return results
