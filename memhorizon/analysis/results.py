"""The derived views, and one run's share of all the views."""

from dataclasses import dataclass, fields

import polars as pl

from memhorizon.analysis.costs import costs
from memhorizon.analysis.horizons import horizons
from memhorizon.analysis.scores import SAMPLE_COLUMNS, scores
from memhorizon.analysis.standing import DONE, ENTRY, standing
from memhorizon.backends.warehouse import Database, add_view, frame
from memhorizon.core.errors import require, unknown


@dataclass(frozen=True)
class Results:
    """One run's rows of the DuckDB views of the same names. `results["scores"]` works too."""

    run: str
    scores: pl.DataFrame
    horizons: pl.DataFrame
    costs: pl.DataFrame
    samples: pl.DataFrame
    jobs: pl.DataFrame

    def __getitem__(self, view: str) -> pl.DataFrame:
        if view not in _FRAMES:
            raise KeyError(view)
        rows: pl.DataFrame = getattr(self, view)
        return rows

    @property
    def unfinished(self) -> pl.DataFrame:
        """The jobs that failed or never ran."""
        return self.jobs.filter(~DONE)


_FRAMES = [field.name for field in fields(Results) if field.name != "run"]


def derive_views(db: Database) -> None:
    jobs = frame(db, "SELECT * FROM jobs ORDER BY run, job")
    columns = ", ".join(SAMPLE_COLUMNS)
    samples = frame(db, f"SELECT {columns} FROM stored.placed ORDER BY run, job, distance, sample_id")
    metrics = frame(
        db,
        f"""SELECT {columns.replace(" chance,", "")}, key AS metric, value, chances[key] AS chance
        FROM (SELECT *, unnest(map_entries(metrics), recursive := true),
                     generate_subscripts(map_keys(metrics), 1) AS place
              FROM stored.placed)
        ORDER BY run, job, distance, sample_id, place""",
    )
    scored, entries = scores(samples, metrics), standing(jobs, samples)
    for name, rows in {"scores": scored, "horizons": horizons(scored, jobs), "costs": costs(jobs)}.items():
        add_view(db, name, rows.join(entries, on=ENTRY, how="left", maintain_order="left"))


def read_results(db: Database, run: str | None = None) -> Results:
    """Without a name, the newest run."""
    names = frame(db, "SELECT run FROM runs ORDER BY started DESC")["run"].to_list()
    require(names, "no run is stored; start with `memhorizon run smoke`")
    if run is not None and run not in names:
        raise unknown("run", run, names[:20])
    name = run or names[0]
    frames = {view: frame(db, f"SELECT * FROM {view} WHERE run = ?", name) for view in _FRAMES}
    return Results(name, **frames | {"samples": frames["samples"].sort("job", "sample_id")})
