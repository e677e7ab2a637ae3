"""`memhorizon ui`."""

import time
from contextlib import ExitStack, suppress

from memhorizon.backends.servers import dashboard_server, mlflow_server, prefect_server
from memhorizon.backends.tracking import Tracker
from memhorizon.core.home import Home
from memhorizon.flows.report import report


def serve(home: Home) -> None:
    tracker = Tracker(home)
    if not home.dashboard.is_file():
        report(home, tracker)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        servers = {
            "Dashboard": (stack.enter_context(dashboard_server(home)), "/"),
            "MLflow": (
                stack.enter_context(mlflow_server(home, tracker.uri)),
                f"/#/experiments/{tracker.experiment_id}/runs",
            ),
            "Prefect": (stack.enter_context(prefect_server(home, ui=True)), "/"),
        }
        for name, (server, page) in servers.items():
            server.wait()
            print(f"{name + ':':<11}{server.url}{page}", flush=True)
        print("Press Ctrl-C to stop.", flush=True)
        while True:
            time.sleep(0.5)
            for server, _ in servers.values():
                server.process.check()
