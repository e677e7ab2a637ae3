"""Chooses the few numbers that are logged as MLflow metrics, for browsing. The views hold the rest."""

import math
from collections import Counter, defaultdict
from statistics import fmean, median

import polars as pl

from memhorizon.analysis.results import Results
from memhorizon.analysis.views.accuracy import is_headline
from memhorizon.analysis.views.ranking import ENTRY, MATCH, MAX_MISSING, VALID, Row
from memhorizon.backends.warehouse.build import MIN_CALL_RATE, NEED_NO_CALL
from memhorizon.core.run.job import JobResult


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
    """Returns headline horizons, in distance units, overall accuracies and official scores.

    A metric cannot carry a warning, so incomplete, patchy and over-budget results are left out.
    """
    swept = [column for column in MATCH if column != "benchmark" and results.jobs[column].n_unique() > 1]

    def name(row: Row, what: str) -> str:
        return ".".join(filter(None, [what, *(row[column] for column in ("system", *swept))]))

    metrics = {}
    for row in results.horizons.filter("headline", VALID).drop_nulls("horizon").iter_rows(named=True):
        track = row["track"] if row["benchmark"] == "threeh" else f"{row['benchmark']}_{row['track']}"
        suffix = "_at_least" if row["status"] == "at_least" else ""
        metrics[name(row, f"{track}_horizon{suffix}")] = row["horizon"]
    main = results.scores.filter(is_headline(*MATCH, "track"))
    overall = main.filter(VALID, pl.col("distance").is_null(), metric="accuracy")
    if (official := results.comparability).height:
        # Under the usual name, a chart over runs would mix these with scores by our own protocol.
        overall = overall.join(official, on=[*ENTRY, "track"], how="anti")
        for row in official.filter(VALID).drop_nulls("value").iter_rows(named=True):
            metrics[name(row, f"{row['benchmark']}_official_{row['metric']}")] = row["value"]
        for row in official.iter_rows(named=True):
            metrics[name(row, f"{row['benchmark']}_official_comparable")] = float(row["comparable"])
    for row in overall.drop_nulls("value").iter_rows(named=True):
        metrics[name(row, f"{row['benchmark']}_{row['track']}_accuracy")] = row["value"]
    return metrics
