"""`memhorizon ui`: serves the web pages until Ctrl-C."""

import time
from contextlib import suppress

from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.core.run.home import Home
from memhorizon.dashboards.serve import serve_pages
from memhorizon.flows.report import PageRefresher, report


def serve(home: Home, port: int | None) -> None:
    tracker = Tracker(home)
    if not home.dashboard.is_file():
        report(home, tracker)
    with suppress(KeyboardInterrupt), serve_pages(tracker.mlflow, port) as pages:
        print(f"{pages.listing()}\nPress Ctrl-C to stop.", flush=True)
        refresher = PageRefresher(home, tracker)
        while True:
            time.sleep(0.5)
            refresher.poll()
            for process in pages.processes:
                process.check()
