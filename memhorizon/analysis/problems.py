"""Finds the warnings that go with a run's scores, such as failed jobs and unscored replies."""

from collections.abc import Iterator
from itertools import compress

import polars as pl

from memhorizon.analysis.results import Results
from memhorizon.analysis.views.costs import sum_counters
from memhorizon.analysis.views.ranking import MATCH, MISSING, NEEDS_JUDGE, SCORABLE, Row, Views
from memhorizon.analysis.views.verdicts import join_names
from memhorizon.core.run.job import ACCURACY_REFERENCE
from memhorizon.core.sample import SOURCES_MISSING

_TRIVIAL_RECALL = 0.9  # a recall that a random ranking reaches says little of a store
_ENTRY = ("system", "benchmark", "scope")
_VERBS = {"failed": "failed", "incomplete": "is incomplete", "over_budget": "is over budget"}
_SAMPLE_COLUMNS = ("sample_id", "kind", "status", "scorer", "rule", "called")
_FEW_CALLS = 0.5
_NO_VERDICT = "answers got no verdict from the scorer, which is no fault of memory"

_Lines = Iterator[tuple[str, str]]  # a run and a warning


def problems(results: Results) -> list[str]:
    views = {name: results[name] for name in ("jobs", "scores", "horizons", "judge_agreement", "identical")}
    return problems_by_run(views, results.samples)["text"].to_list()


def problems_by_run(views: Views, samples: pl.DataFrame) -> pl.DataFrame:
    jobs = _with_scope(views["jobs"])
    samples = samples.select("run", "job", "system", "benchmark", *_SAMPLE_COLUMNS)
    samples = samples.join(jobs.select("run", "job", "scope"), on=["run", "job"], maintain_order="left")
    scopes = jobs.select(*MATCH, "scope").unique()
    agreement, identical = (
        views[name].join(scopes, on=MATCH, maintain_order="left") for name in ("judge_agreement", "identical")
    )
    lines = [*_job_problems(jobs), *_faults(jobs), *_missing_calls(samples), *_unscored_replies(samples)]
    lines += [*_scorer_problems(samples), *_disagreements(agreement), *_identical_systems(identical)]
    lines += [*_missing_sources(samples), *_read_problems(jobs), *_trivial_recall(views["scores"])]
    lines += _guessable_horizons(views["horizons"])
    return pl.DataFrame(list(dict.fromkeys(lines)), {"run": pl.String, "text": pl.String}, orient="row")


def unfinished_jobs(results: Results) -> list[str]:
    jobs = results.jobs.with_columns(pl.col("status").replace("over_budget", "finished"))
    return list(dict.fromkeys(line for _, line in _job_problems(_with_scope(jobs))))


def _with_scope(jobs: pl.DataFrame) -> pl.DataFrame:
    """Adds `scope`, which names the model, budget and variant, where the run has several."""
    swept = [pl.when(pl.col(name).n_unique().over("run") > 1).then(name) for name in ("model", "budget")]
    label = pl.concat_str(*swept, pl.col("variant").replace("", None), separator=", ", ignore_nulls=True)
    return jobs.with_columns(scope=pl.when(label != "").then(pl.format(" ({})", label)).otherwise(pl.lit("")))


def _count_by(rows: pl.DataFrame, keys: tuple[str, ...], **counts: pl.Expr) -> Iterator[Row]:
    return rows.group_by("run", *keys, maintain_order=True).agg(**counts).iter_rows(named=True)


def _job_problems(jobs: pl.DataFrame) -> _Lines:
    for job in jobs.filter(pl.col("status").is_in(list(_VERBS))).iter_rows(named=True):
        reason = job["breaches"] if job["status"] == "over_budget" else job["error"].strip()
        reason = reason.splitlines()[-1] if job["status"] == "failed" else " ".join(reason.split())
        place = f"{job['benchmark']}/{job['track']}{job['scope']}"
        yield job["run"], f"{job['system']} {_VERBS[job['status']]} on {place}: {reason}"
    for row in _count_by(jobs, (), missing=(pl.col("status") == "missing").sum(), n=pl.len()):
        if row["missing"]:
            share = f"{row['missing']} of {row['n']}"
            yield row["run"], f"{share} jobs have no result; run the suite again to finish them"


def _where(row: Row) -> str:
    return f"{row['system']} on {row['benchmark']}{row['scope']}"


def _faults(jobs: pl.DataFrame) -> _Lines:
    for row in sum_counters(jobs, "faults", ["run", *_ENTRY]).iter_rows(named=True):
        if row["value"]:
            yield row["run"], f"{_where(row)}: {row['key']}: {row['value']:,}"


def _unscored_replies(samples: pl.DataFrame) -> _Lines:
    """Counts the replies without a score, since systems are then scored on different questions."""
    counts = {status: (pl.col("status") == status).sum() for status in MISSING if status != "no_call"}
    for row in _count_by(samples.filter(SCORABLE), _ENTRY, n=pl.len(), **counts):
        for status in filter(row.get, counts):
            what = _NO_VERDICT if status == "unscored" else f"replies were {status}, and are not scored"
            yield row["run"], f"{_where(row)}: {row[status]:,} of {row['n']:,} {what}"


def _missing_calls(samples: pl.DataFrame) -> _Lines:
    called = pl.col("called")
    counts = {"n": pl.len(), "calls": called.sum(), "left_out": (pl.col("status") == "no_call").any()}
    counts["with_evidence"] = called.filter(pl.col("system") == ACCURACY_REFERENCE).mean()
    for row in _count_by(samples.drop_nulls("called"), ("benchmark", "scope"), **counts):
        start = f"{row['benchmark']}{row['scope']}: the model made a tool call in"
        if row["left_out"]:
            advice = "so memory was not measured; check that the model and its server support tools"
            yield row["run"], f"{start} {row['calls']:,} of {row['n']:,} tasks, {advice}"
        elif row["with_evidence"] is not None and row["with_evidence"] < _FEW_CALLS:
            limit = "which limits every system's score"
            yield row["run"], f"{start} only {row['with_evidence']:.0%} of the oracle's tasks, {limit}"


def _scorer_problems(samples: pl.DataFrame) -> _Lines:
    ids = pl.col("sample_id")
    counts = {"n": ids.n_unique(), "rubrics": ids.filter(NEEDS_JUDGE).n_unique()}
    counts["scorers"] = pl.col("scorer").drop_nulls().unique().sort()
    for row in _count_by(samples.drop_nulls("rule"), ("benchmark", "scope"), **counts):
        place = f"{row['benchmark']}{row['scope']}"
        if row["rubrics"]:
            share = f"{row['rubrics']:,} of {row['n']:,}"
            yield row["run"], f"{place}: {share} questions need a `judge`, and count for no system"
        if len(row["scorers"]) > 1:
            scorers = " and ".join(f'"{name}"' for name in row["scorers"])
            yield row["run"], f"{place} was scored by {scorers}; run the suite again to score it by one"


def _disagreements(agreement: pl.DataFrame) -> _Lines:
    counts = {name: pl.col(name).sum() for name in ("n", "judge_only", "offline_only")}
    for row in _count_by(agreement, ("benchmark", "scope"), **counts):
        if differing := row["judge_only"] + row["offline_only"]:
            yield (
                row["run"],
                f"{row['benchmark']}{row['scope']}: the judge differs from the offline scorer on "
                f"{differing:,} of {row['n']:,} answers; it alone passes {row['judge_only']:,}, and it alone "
                f"fails {row['offline_only']:,}. Its replies are in the samples' `judge_reply`",
            )


def _identical_systems(identical: pl.DataFrame) -> _Lines:
    keys = ("benchmark", "scope", "other", "n", "has_notes")
    for row in _count_by(identical, keys, systems=pl.col("system"), answers=pl.col("same_answers").all()):
        names = [row["other"], *row["systems"]]
        same = " and ".join(compress(("notes", "answers"), (row["has_notes"], row["answers"])))
        start = f"{join_names(names)} did the same thing on {row['benchmark']}{row['scope']}"
        gap = "" if row["answers"] else ", so no gap between them comes from their stores"
        yield row["run"], f"{start}: the same {same} in all {row['n']:,} samples{gap}"


def _missing_sources(samples: pl.DataFrame) -> _Lines:
    ids, missing = pl.col("sample_id"), pl.col("kind") == SOURCES_MISSING
    tasks = samples.join(samples.filter(missing), on="benchmark", how="semi", maintain_order="left")
    for row in _count_by(tasks, ("benchmark",), missing=ids.filter(missing).n_unique(), n=ids.n_unique()):
        if row["missing"]:
            share = f"{row['benchmark']}: {row['missing']:,} of {row['n']:,}"
            yield row["run"], f"{share} tasks rest on turns that no history holds, and count all the same"


def _read_problems(jobs: pl.DataFrame) -> _Lines:
    reading = jobs.filter(pl.coalesce("reads", pl.col("read_seconds").list.len()) > 0)
    counts = {"answered": pl.col("reads_with_notes").sum(), "cut": pl.col("reads_cut").sum()}
    for row in _count_by(reading, _ENTRY, n=pl.col("questions").sum(), **counts):
        if 2 * row["cut"] > row["n"]:
            share = f"{row['cut']:,} of {row['n']:,}"
            yield row["run"], f"{_where(row)}: {share} reads passed read_tokens, and were cut"
        if not row["answered"]:
            silent = f"{row['system']} returned no note for any question of {row['benchmark']}{row['scope']}"
            yield row["run"], f"{silent}; check that it stores anything"


def _guessable_horizons(horizons: pl.DataFrame) -> _Lines:
    guessable = horizons.filter("headline", pl.col("threshold") <= pl.col("chance"))
    for row in _count_by(guessable, ("benchmark", "track", "threshold"), chance=pl.col("chance").max()):
        start = f"{row['benchmark']}/{row['track']}: guessing earns {row['chance']:.0%}"
        yield (
            row["run"],
            f"{start}, so at a threshold of {row['threshold']:.0%} a horizon says nothing of memory",
        )


def _trivial_recall(scores: pl.DataFrame) -> _Lines:
    metric = pl.col("metric")
    recalls = scores.filter(metric.str.starts_with("recall_all@"), condition="plain")
    k = metric.str.strip_prefix("recall_all@").cast(pl.Int64).min()
    for row in _count_by(recalls.filter(pl.col("chance") > _TRIVIAL_RECALL), ("track",), k=k):
        start = f"{row['track']}: from k = {row['k']}"
        yield row["run"], f"{start}, the histories are so short that any ranking recalls nearly all"
