"""Reads how far a run is: its jobs from MLflow, its spend from its journal, and the rest from its driver."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from memhorizon.backends.models.endpoint.gateway.journal import charge_of, read_lines
from memhorizon.backends.tracking.suite_run import SuiteRun
from memhorizon.backends.tracking.tracker import Tracker


@dataclass
class Spend:
    cap: str
    sent: int = 0  # requests
    open: int = 0  # of those, the ones in flight now or at a kill
    spent: float | None = None  # unknown without prices
    max_cost: float | None = None
    left: float | None = None


@dataclass
class RunStatus:
    run: str
    status: str
    resumable: bool
    jobs: dict[str, int]  # by status
    spend: list[Spend]
    running: list[str] = field(default_factory=list)
    seconds_left: float | None = None


def read_status(tracker: Tracker, name: str | None) -> RunStatus:
    run = tracker.find_run(name)
    jobs = Counter(run.job_statuses())
    jobs["left"] = run.job_count - jobs.total()
    found = RunStatus(run.name, run.status, run.is_open and run.status != "running", dict(jobs), _spend(run))
    if run.status == "running":
        with suppress(OSError, ValueError):  # no job has started, or its driver is in another home
            activity = json.loads(run.activity_path.read_bytes())
            found.running, found.seconds_left = activity["running"], activity["seconds_left"]
    return found


def _spend(run: SuiteRun) -> list[Spend]:
    caps: dict[str, Spend] = {}
    for line, _, _ in read_lines(run.journal_lines()):
        if line["kind"] != "reply":
            cap = caps.setdefault(line["cap"], Spend(line["cap"]))
            cap.sent += line["kind"] == "sent"
            cap.open += 1 if line["kind"] == "sent" else -1
            cap.max_cost = line["max_cost"]
            if line["reserved"] or cap.max_cost is not None:
                cap.spent = max(0.0, round((cap.spent or 0) + charge_of(line), 12))
            cap.left = None if cap.max_cost is None else max(0.0, cap.max_cost - (cap.spent or 0))
    return list(caps.values())
