"""Reads one run's rows of the DuckDB views."""

from dataclasses import dataclass, field, fields

import polars as pl

from memhorizon.analysis.views.ranking import DONE, UNSCORED
from memhorizon.backends.warehouse.read import Database, frame
from memhorizon.core.errors import require, unknown_name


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

    def __getitem__(self, view: str) -> pl.DataFrame:
        if view not in _FRAMES:
            raise KeyError(view)
        rows: pl.DataFrame = getattr(self, view)
        return rows

    @property
    def unfinished(self) -> pl.DataFrame:
        """The jobs that failed or never ran."""
        return self.jobs.filter(~DONE)

    @property
    def unscored(self) -> list[str]:
        """The systems that lack too many of the scorer's verdicts to be ranked."""
        lacking = self.costs.filter(pl.col("unranked").str.contains(UNSCORED), role="system")
        return lacking["system"].unique(maintain_order=True).to_list()


_FRAMES = [view.name for view in fields(Results) if view.name != "run"]


def read_results(db: Database, run: str | None = None) -> Results:
    """Returns the results of `run`, or else of the newest run."""
    names = frame(db, "SELECT run FROM runs ORDER BY started DESC")["run"].to_list()
    require(names, "no run is stored; start with `memhorizon run smoke`")
    if run is not None and run not in names:
        raise unknown_name("run", run, names[:20])
    name = run or names[0]
    # A file that an older version wrote lacks the newer views until the next report.
    stored = frame(db, "SHOW TABLES")["name"]
    frames = {
        view: frame(db, f"SELECT * FROM {view} WHERE run = ?", name) for view in _FRAMES if view in stored
    }
    # Blocks of text keep the stream's order, on which their variance depends.
    block = pl.when(pl.col("tokens").is_not_null()).then("position")
    return Results(name, **frames | {"samples": frames["samples"].sort("job", block, "sample_id")})
