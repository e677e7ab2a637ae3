"""Measures what the runs of suites take on disk, and removes those that the user names."""

import json
import re
import shutil
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from mlflow.entities import Run, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.file_utils import local_file_uri_to_path

from memhorizon.backends.disk import explain_full_disk, file_lock, write_atomically
from memhorizon.backends.tracking.connection import Connection, get_tag, our_tags
from memhorizon.backends.tracking.driver_lock import driver_is_alive
from memhorizon.backends.tracking.records import encode_json
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.core.errors import ServiceError, first_line, require, require_known
from memhorizon.core.run.home import Home

_UNFINISHED = "removing.json"  # MLflow ids by name, so that a repeated command knows the runs that are gone


@dataclass(frozen=True)
class ListedRun:
    run: str
    started: str  # in UTC
    status: str
    jobs: int
    bytes: int | None  # unknown if its artifacts are outside the home
    kept_because: str | None


@dataclass(frozen=True)
class RemovedRun:
    run: str
    freed_bytes: int | None  # in the home
    left_in_bin: list[str]  # the ids of the MLflow runs that only `mlflow gc` can remove for good
    artifacts_left: bool


def list_runs(tracker: Tracker) -> tuple[list[ListedRun], dict[str, int | None]]:
    """Returns the runs, oldest first, and the bytes of everything else in the home."""
    mlflow, home = tracker.mlflow, tracker.mlflow.home
    runs, children = _runs_by_name(mlflow), defaultdict(list)
    for child in mlflow.search(our_tags(kind="job"), ViewType.ALL):
        children[child.data.tags.get("mlflow.parentRunId")].append(child)
    reasons, listed, counted = _reasons_to_keep(tracker, runs), [], set()
    for name, run in runs.items():
        members = [run, *children[run.info.run_id]]
        counted.update(paths := _own_paths(home, members))
        listed.append(
            ListedRun(
                name,
                f"{datetime.fromtimestamp(run.info.start_time / 1000, UTC):%Y-%m-%d %H:%M:%S}",
                "deleted" if _is_in_bin(run) else run.info.status.lower(),
                int(run.data.params.get("jobs", 0)),
                _size(home, paths) if all(_is_in_home(home, member) for member in members) else None,
                reasons.get(name),
            )
        )
    rest = {}
    for label, paths in {
        "weights": [home.weights],
        "logs": [home.logs],
        "prefect": [home.prefect],
        "derived": [home.results, home.dashboard.parent, home.cache],
        "mlflow_database": [home.mlflow],
        "other": [home.path],
    }.items():
        rest[label] = _size(home, paths, counted)
        counted.update(paths)
    return listed, rest


def home_size(home: Home) -> int | None:
    return _size(home, [home.path])


def remove_runs(tracker: Tracker, names: Sequence[str], rebuild: Callable[[], None]) -> list[RemovedRun]:
    """Removes all these runs or refuses them all, and then calls `rebuild`. Every step can be repeated."""
    mlflow, home = tracker.mlflow, tracker.mlflow.home
    # No report reads these runs meanwhile, and no driver resumes one.
    with explain_full_disk(home.path), file_lock(home.path / "report.lock"), mlflow.lock():
        runs, unfinished = _runs_by_name(mlflow), _read_unfinished(home)
        ids = {name: run.info.run_id for name, run in runs.items()} | unfinished
        require_known("run", names, ids)
        chosen = {name: ids[name] for name in names}
        for name, reason in _reasons_to_keep(tracker, runs).items():
            refusal = f"{name} cannot be removed, since {reason}. Nothing was removed"
            require(runs[name].info.run_id not in chosen.values(), refusal)
        parents = {run.info.run_id: run for run in runs.values()}
        members = {name: _with_children(mlflow, parents.get(run_id)) for name, run_id in chosen.items()}
        paths = {name: _own_paths(home, members[name]) for name in chosen}
        # Files go first, since a full disk has no room for the writes below.
        freed = {name: _delete_paths(home, paths[name]) for name in chosen}
        _write_unfinished(home, unfinished | chosen)
        removed = [RemovedRun(name, freed[name], *_delete_records(mlflow, members[name])) for name in chosen]
        if not mlflow.remote:
            _shrink(home.mlflow)
    rebuild()
    with mlflow.lock():
        _write_unfinished(
            home, {name: id_ for name, id_ in _read_unfinished(home).items() if name not in chosen}
        )
    return removed


def _runs_by_name(mlflow: Connection) -> dict[str, Run]:
    """Returns the runs, with those in the bin, oldest first. A shared name gets each run's id added."""
    runs = mlflow.search(our_tags(kind="suite"), ViewType.ALL)[::-1]
    uses = Counter(get_tag(run, "run") for run in runs)
    named = ((get_tag(run, "run"), run) for run in runs)
    return {name if uses[name] == 1 else f"{name}-{run.info.run_id[:6]}": run for name, run in named}


def _with_children(mlflow: Connection, run: Run | None) -> list[Run]:
    if run is None:
        return []
    return [run, *mlflow.search({"mlflow.parentRunId": run.info.run_id} | our_tags(kind="job"), ViewType.ALL)]


def _reasons_to_keep(tracker: Tracker, runs: Mapping[str, Run]) -> dict[str, str]:
    reasons = {name: "its driver is alive" for name, run in runs.items() if _has_driver(tracker, run)}
    pins = {name: int(get_tag(run, "pinned", 0)) for name, run in runs.items() if not _is_in_bin(run)}
    in_use: dict[str, int] = {}  # by suite
    for name in sorted(filter(pins.get, pins), key=lambda name: -pins[name]):
        suite = get_tag(runs[name], "suite")
        if pins[name] >= in_use.get(suite, 0):
            reasons[name] = f'it is the baseline of "{suite}"'
            # Reports pass over a run whose plan is lost, and so use the pin before it.
            if tracker.mlflow.artifact_path(runs[name], "plan.json").is_file():
                in_use[suite] = pins[name]
    return reasons


def _has_driver(tracker: Tracker, run: Run) -> bool:
    if get_tag(run, "closed") or (get_tag(run, "open_until") and run.info.status != "RUNNING"):
        # Its driver reached the last step, so a recent heartbeat shows nothing.
        return bool(driver_is_alive(tracker.mlflow.home, get_tag(run, "lease", "")))
    return tracker.is_alive(run)


def _is_in_bin(run: Run) -> bool:
    return bool(run.info.lifecycle_stage == "deleted")


def _is_in_home(home: Home, run: Run) -> bool:
    folder = Path(local_file_uri_to_path(run.info.artifact_uri))
    return bool(folder == home.artifacts / run.info.run_id / "artifacts")


def _own_paths(home: Home, members: Sequence[Run]) -> list[Path]:
    """Returns the paths in the home of a run, which is the first member, and of its children."""
    ids = [member.info.run_id for member in members]
    for run_id in ids:
        require(re.fullmatch(r"[\w-]+", run_id), f"the MLflow run id {run_id!r} cannot be a folder's name")
    paths = [home.artifacts / member.info.run_id for member in members if _is_in_home(home, member)]
    paths += [home.cache / run_id for run_id in ids]
    return paths + ([home.outbox / ids[0], *home.journal.glob(f"{ids[0]}.*")] if ids else [])


def _size(home: Home, paths: Iterable[Path], skipped: Container[Path] = ()) -> int | None:
    """Returns the bytes of the files, or None if a folder cannot be read."""
    total, waiting = 0, list(paths)
    while waiting:
        if (path := waiting.pop()) in skipped:
            continue
        try:
            # The home's own folders may be links to another disk. No other link is followed.
            if path.is_dir() and (path.parent == home.path or not path.is_symlink()):
                waiting += path.iterdir()
            else:
                total += path.lstat().st_size
        except FileNotFoundError:
            continue
        except OSError:
            return None
    return total


def _delete_paths(home: Home, paths: Sequence[Path]) -> int | None:
    """Deletes files, folders and links, but not what a link points to. Returns the bytes freed."""
    size = _size(home, paths)
    for path in paths:
        try:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            advice = "once it can be, the same command goes on from there"
            raise ServiceError(f"{path} cannot be removed: {first_line(error)}; {advice}") from error
    return size


def _delete_records(mlflow: Connection, members: Sequence[Run]) -> tuple[list[str], bool]:
    """Deletes runs from MLflow. Returns the ids that stay in its bin, and whether any artifacts stay."""
    outside = [member for member in members if not _is_in_home(mlflow.home, member)]
    if members and not mlflow.is_server and not outside:
        mlflow.client.delete_run(members[0].info.run_id)
        for member in reversed(members):  # the parent goes last, since the children are found by it
            # No public call does this. It is the one that `mlflow gc` makes.
            mlflow.client._tracking_client.store._hard_delete_run(member.info.run_id)
        return [], False
    for member in members:
        if not _is_in_bin(member):
            mlflow.client.delete_run(member.info.run_id)
    deleted = [_delete_served_artifacts(mlflow, member) for member in outside]
    return [member.info.run_id for member in members], not all(deleted)


def _delete_served_artifacts(mlflow: Connection, run: Run) -> bool:
    """Asks the server to delete a run's artifacts, if it serves them. Returns whether it did."""
    uri = run.info.artifact_uri
    if mlflow.is_server and re.fullmatch(f"mlflow-artifacts:.*/{run.info.run_id}/artifacts", uri):
        with suppress(OSError):  # it may allow only its administrator to
            get_artifact_repository(uri, tracking_uri=mlflow.uri).delete_artifacts()
            return True
    return False


def _shrink(database: Path) -> None:
    """Frees the space of deleted rows. If the file is busy or the disk full, new rows use that space."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database)) as db:
        db.execute("VACUUM")


def _read_unfinished(home: Home) -> dict[str, str]:
    path = home.path / _UNFINISHED
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _write_unfinished(home: Home, ids: Mapping[str, str]) -> None:
    if ids:
        write_atomically(home.path / _UNFINISHED, encode_json(ids))
    else:
        (home.path / _UNFINISHED).unlink(missing_ok=True)
