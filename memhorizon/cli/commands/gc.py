"""`memhorizon gc`: shows what the runs take on disk, and removes those that the user names."""

import json
import shutil
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from memhorizon.cli import options
from memhorizon.cli.terminal import say, show_table
from memhorizon.core.errors import InputError
from memhorizon.core.run.home import Home

if TYPE_CHECKING:
    from memhorizon.backends.tracking.tracker import Tracker

_LABELS = {
    "prefect": "Prefect",
    "derived": "derived files: DuckDB, dashboard, cache",
    "mlflow_database": "MLflow's database",
    "other": "other files, such as those of trainings",
}
_EMPTY_DASHBOARD = b"<!doctype html><title>memhorizon</title><p>No run is stored.</p>\n"


def gc(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", help="The runs to remove for good. Without any, lists them all."),
    ] = None,
    as_json: options.JsonOption = False,
    home: options.HomeOption = None,
) -> None:
    """Show what runs take on disk, or remove the named ones. A baseline is never removed."""
    place = Home.find(home)
    place.require_runs()

    from memhorizon.backends.tracking.tracker import Tracker

    if runs:
        _remove(Tracker(place), runs, as_json=as_json)
    else:
        _show(Tracker(place), as_json=as_json)


def _show(tracker: "Tracker", *, as_json: bool) -> None:
    from memhorizon.backends.tracking.removal import list_runs

    runs, rest = list_runs(tracker)
    if as_json:
        print(json.dumps({"runs": list(map(asdict, runs)), "rest": rest}, indent=1))
        return
    show_table(
        ["run", "started, UTC", "status", "jobs", "size", "cannot be removed, since"],
        ([r.run, r.started, r.status, str(r.jobs), _size(r.bytes), r.kept_because or ""] for r in runs),
    )
    say()
    show_table(["also in the home", "size"], ([_LABELS.get(key, key), _size(rest[key])] for key in rest))
    say("\nNothing was removed. To remove runs for good: memhorizon gc RUN...")


def _remove(tracker: "Tracker", names: list[str], *, as_json: bool) -> None:
    from memhorizon.backends.tracking.removal import home_size, remove_runs

    before = home_size(tracker.mlflow.home)
    removed = remove_runs(tracker, names, lambda: _rebuild(tracker))
    after = home_size(tracker.mlflow.home)
    if as_json:
        sizes = {"home_bytes_before": before, "home_bytes_after": after}
        print(json.dumps({"removed": list(map(asdict, removed))} | sizes, indent=1))
        return
    show_table(["removed", "freed in the home"], ([run.run, _size(run.freed_bytes)] for run in removed))
    say(f"\nDuckDB and the dashboard were rebuilt. The home took {_size(before)}, and takes {_size(after)}.")
    if left := [run_id for run in removed for run_id in run.left_in_bin]:
        if kept := [run.run for run in removed if run.artifacts_left]:
            say(f"The artifacts of {', '.join(kept)} are outside the home, and could not be removed.")
        else:
            say("The artifacts were removed too. What that freed outside the home is unknown.")
        say("MLflow still has the runs in its bin. Its administrator removes what is left of them with:")
        say(f"  mlflow gc --backend-store-uri DATABASE --tracking-uri URL --run-ids {','.join(left)}")


def _rebuild(tracker: "Tracker") -> None:
    from memhorizon.backends.disk import file_lock, write_atomically
    from memhorizon.flows.report import report

    home = tracker.mlflow.home
    try:
        report(home, tracker)
    except InputError:  # without any run, a report stops once it has built DuckDB
        with file_lock(home.path / "report.lock"):
            if any(tracker.runs()):
                raise
            shutil.rmtree(home.dashboard_data, ignore_errors=True)
            write_atomically(home.dashboard, _EMPTY_DASHBOARD)


def _size(size: int | None) -> str:
    if size is None:
        return "unknown"
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} B"
