"""Chooses the few metrics and texts that MLflow shows, for browsing. The views hold the rest."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from statistics import fmean, median

import polars as pl

from memhorizon.analysis.regression.reports import escape, markdown_table
from memhorizon.analysis.results import Results
from memhorizon.analysis.summary import result_groups
from memhorizon.analysis.views.accuracy import is_headline
from memhorizon.analysis.views.ranking import ENTRY, MATCH, MAX_MISSING, VALID, Row
from memhorizon.backends.tracking.job_names import short_budgets, short_models
from memhorizon.backends.warehouse.build import MIN_CALL_RATE, NEED_NO_CALL
from memhorizon.core.run.job import JobResult

_CURVE = [*ENTRY, "track", "condition", "metric"]
_STATUSES = ("finished", "over_budget", "incomplete", "failed", "missing")
_MAX_DESCRIPTION_LENGTH = 7900  # a tag holds 8,000 characters


def job_metrics(result: JobResult) -> dict[str, float]:
    """Returns a job's costs, and the means of its samples' scores."""
    meter = result.meter
    costs = ("device_bytes", "external_bytes", "requests", "input_tokens", "output_tokens")
    metrics = {name: value for name in costs if (value := getattr(meter, name)) is not None}
    metrics["seconds"] = result.seconds
    latencies = {"token_latency_ms": meter.token_seconds, "query_latency_ms": meter.query_seconds}
    metrics |= {name: 1000 * median(seconds) for name, seconds in latencies.items() if seconds}
    values: dict[str, list[float]] = defaultdict(list)
    for sample in result.samples:
        for name, value in (sample.metrics or {}).items():
            if value is not None:
                values[name.replace("@", "_at_")] += [value] * (sample.weights or {}).get(name, 1)
        if sample.correct is not None:
            values["accuracy"].append(sample.correct)
            if sample.distance is not None:
                values[f"accuracy_at_{sample.distance:g}"].append(sample.correct)
        if sample.steps is not None:
            values["steps"].append(sample.steps)
        if sample.called is not None:
            values["call_rate"].append(sample.called)
    means = {name: fmean(numbers) for name, numbers in values.items()}
    metrics |= {name: means[name] for name in means.keys() - _misleading(result, means)}
    metrics |= Counter(f"samples_{sample.status}" for sample in result.samples if sample.status)
    if blocks := [(sample.loss, sample.tokens or 0) for sample in result.samples if sample.loss is not None]:
        losses, tokens = zip(*blocks, strict=True)
        metrics["perplexity"] = math.exp(fmean(losses, tokens))
    return metrics


def _misleading(result: JobResult, means: dict[str, float]) -> set[str]:
    """Names the means that may show a failure of the reader or the judge, which a metric cannot warn of."""
    if means.get("call_rate", 1) <= MIN_CALL_RATE:
        return means.keys() - {"call_rate", *NEED_NO_CALL}
    free = [sample for sample in result.samples if sample.rule and sample.answer is not None]
    missing = [s.correct is None for s in free if s.rule != "rubric" or s.judge_reply is not None]
    return {
        name for name in means if name.startswith("accuracy") and missing and fmean(missing) > MAX_MISSING
    }


def run_metrics(results: Results) -> dict[str, float]:
    """Returns headline horizons, in distance units, accuracies over all distances, and official scores.

    A metric cannot carry a warning, so incomplete, patchy and over-budget results are left out. So is a
    horizon under the shortest distance, which the views hold as 0. `horizon_tags` says which is which.
    """
    name, metrics = _namer(results), {}
    for row in results.horizons.filter("headline", VALID, pl.col("horizon") > 0).iter_rows(named=True):
        metrics[name(row, f"{_track(row)}_horizon")] = row["horizon"]
    overall = _overall_accuracies(results.scores)
    if (official := results.comparability).height:
        # Under the usual name, a chart over runs would mix these with scores by our own protocol.
        overall = overall.join(official, on=[*ENTRY, "track"], how="anti")
        for row in official.filter(VALID).drop_nulls("value").iter_rows(named=True):
            metrics[name(row, f"{row['benchmark']}_official_{row['metric']}")] = row["value"]
        for row in official.iter_rows(named=True):
            metrics[name(row, f"{row['benchmark']}_official_comparable")] = float(row["comparable"])
    for row in overall.iter_rows(named=True):
        metrics[name(row, f"{_track(row)}_{row['metric']}")] = row["value"]
    return metrics


def horizon_tags(results: Results) -> dict[str, str]:
    """Returns each headline horizon as text, by its metric's name: "2", "≥ 8", "< 1" or why it has none."""
    name, tags = _namer(results), {}
    shortest = results.scores.group_by(_CURVE).agg(shortest=pl.col("distance").min())
    horizons = results.horizons.filter("headline").join(shortest, on=_CURVE, how="left")
    for row in horizons.with_columns(is_valid=VALID).iter_rows(named=True):
        if not row["is_valid"]:
            text = row["unranked"]
        elif row["horizon"] is None:
            text = row["status"].replace("_", " ")
        elif row["horizon"] == 0:
            text = f"< {row['shortest']:g}"
        else:
            text = f"{'≥ ' if row['status'] == 'at_least' else ''}{row['horizon']:g}"
        tags[name(row, f"{_track(row)}_horizon")] = text
    return tags


def job_counts(results: Results) -> dict[str, float]:
    """Returns the number of jobs with each status. Zeros are included, to replace a resumed run's counts."""
    counts = Counter(results.jobs["status"])
    return {f"jobs_{status}": counts[status] for status in _STATUSES}


def jobs_summary(results: Results) -> str:
    """Returns a line such as "12 jobs: 9 finished, 3 over budget"."""
    counts = Counter(results.jobs["status"])
    parts = [f"{counts[status]} {status.replace('_', ' ')}" for status in _STATUSES if counts[status]]
    return f"{counts.total()} {'job' if counts.total() == 1 else 'jobs'}: {', '.join(parts)}"


def run_description(results: Results) -> str:
    """Returns the count of jobs and the tables of horizons as Markdown, as many tables as MLflow holds."""
    text = f"{jobs_summary(results)}."
    for group in result_groups(results):
        if group.has_horizons:
            table = f"**{escape(group.title)}**\n\n{markdown_table(group.horizon_table())}\n\n{group.legend}"
            if len(text) + len(table) > _MAX_DESCRIPTION_LENGTH:
                return f"{text}\n\nThe artifact `dashboard.html` has the other horizons."
            text += f"\n\n{table}"
    return text


def _overall_accuracies(scores: pl.DataFrame) -> pl.DataFrame:
    """Returns each track's headline accuracies. One that has only a curve gets the mean of its answers."""
    is_accuracy = pl.col("metric").is_in(["accuracy", "twin_accuracy"])
    points = scores.filter(is_headline(*MATCH, "track")).filter(VALID, is_accuracy).drop_nulls("value")
    is_total, n = pl.col("distance").is_null(), pl.col("n")
    return (
        points.filter(is_total | ~is_total.any().over(_CURVE))
        .group_by(_CURVE, maintain_order=True)
        .agg(value=(pl.col("value") * n).sum() / n.sum())
    )


def _track(row: Row) -> str:
    return str(row["track"]) if row["benchmark"] == "threeh" else f"{row['benchmark']}_{row['track']}"


def _namer(results: Results) -> Callable[[Row, str], str]:
    """Returns a function that adds a row's system to a name, and any swept model, budget or variant."""
    jobs = results.jobs
    swept = [column for column in ("model", "budget", "variant") if jobs[column].n_unique() > 1]
    models, budgets = short_models(jobs["model"]), short_budgets(jobs["budget"])

    def name(row: Row, what: str) -> str:
        labels = {"model": models[row["model"]], "budget": budgets[row["budget"]], "variant": row["variant"]}
        return ".".join(filter(None, [what, row["system"], *(labels[column] for column in swept)]))

    return name
