"""Reads one run's rows of the DuckDB views."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import polars as pl

from memhorizon.analysis.gate import Check, run_checks
from memhorizon.analysis.views.ranking import DONE, UNSCORED
from memhorizon.backends.tracking.pick import Pick
from memhorizon.backends.warehouse.read import Database, frame
from memhorizon.core.errors import require, unknown_name
from memhorizon.core.suite.gate import Gate


@dataclass(frozen=True)
class Results:
    """One run's rows of the DuckDB views of the same names. `results["scores"]` works too."""

    run: str
    scores: pl.DataFrame
    horizons: pl.DataFrame
    costs: pl.DataFrame
    samples: pl.DataFrame
    jobs: pl.DataFrame
    verdicts: pl.DataFrame = field(default_factory=pl.DataFrame)
    pareto: pl.DataFrame = field(default_factory=pl.DataFrame)
    judge_agreement: pl.DataFrame = field(default_factory=pl.DataFrame)
    identical: pl.DataFrame = field(default_factory=pl.DataFrame)
    capacities: pl.DataFrame = field(default_factory=pl.DataFrame)
    comparability: pl.DataFrame = field(default_factory=pl.DataFrame)
    suite: str = ""
    status: str = "finished"
    code: str | None = None  # a hash of the code and libraries that ran it
    gate: Gate = field(default_factory=Gate)
    pick: Pick | None = None  # if `pick` made the run

    def __getitem__(self, view: str) -> pl.DataFrame:
        if view not in _FRAMES:
            raise KeyError(view)
        rows: pl.DataFrame = getattr(self, view)
        return rows

    @property
    def unfinished(self) -> pl.DataFrame:
        """The jobs that failed or never ran."""
        return self.jobs.filter(~DONE)

    @cached_property
    def checks(self) -> list[Check]:
        """The outcomes of the suite's floors, and of the questions that must pass."""
        return run_checks(self.gate, self.jobs, self.samples)

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def unscored(self) -> list[str]:
        """The systems that lack too many of the scorer's verdicts to be ranked."""
        lacking = self.costs.filter(pl.col("unranked").str.contains(UNSCORED), role="system")
        return lacking["system"].unique(maintain_order=True).to_list()


_FRAMES = [view.name for view in fields(Results) if view.type is pl.DataFrame]


def read_results(db: Database, run: str | None = None) -> Results:
    """Returns the results of `run`, or else of the newest run."""
    runs = frame(db, "SELECT * FROM runs ORDER BY started DESC")
    names = runs["run"].to_list()
    require(names, "no run is stored; start with `memhorizon run smoke`")
    if run is not None and run not in names:
        raise unknown_name("run", run, names[:20])
    name = run or names[0]
    # A file that an older version wrote lacks the newer views until the next report.
    stored = frame(db, "SHOW TABLES")["name"]
    frames: dict[str, Any] = {
        view: frame(db, f"SELECT * FROM {view} WHERE run = ?", name) for view in _FRAMES if view in stored
    }
    # Blocks of text keep the stream's order, on which their variance depends.
    block = pl.when(pl.col("tokens").is_not_null()).then("position")
    frames["samples"] = frames["samples"].sort("job", block, "sample_id")
    row = runs.row(names.index(name), named=True)
    about = {key: row[key] for key in ("suite", "status", "code")}
    about |= {"gate": Gate.from_json(row.get("gate")), "pick": Pick.from_json(row.get("pick"))}
    return Results(name, **frames | about)
