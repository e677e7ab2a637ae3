"""The few numbers that are logged as MLflow metrics, for browsing. The views hold the rest."""

import math
from collections import defaultdict
from statistics import fmean, median

import polars as pl

from memhorizon.analysis.results import Results
from memhorizon.analysis.standing import MATCH
from memhorizon.core.job import JobResult


def job_metrics(result: JobResult) -> dict[str, float]:
    meter = result.meter
    metrics: dict[str, float] = {
        "seconds": result.seconds,
        "device_bytes": meter.device_bytes,
        "external_bytes": meter.external_bytes,
    }
    for name, seconds in (
        ("token_latency_ms", meter.token_seconds),
        ("query_latency_ms", meter.query_seconds),
    ):
        if seconds:
            metrics[name] = 1000 * median(seconds)
    answers = defaultdict(list)
    for sample in result.samples:
        if sample.correct is not None:
            answers["accuracy"].append(sample.correct)
            if sample.distance is not None:
                answers[f"accuracy_at_{sample.distance:g}"].append(sample.correct)
    metrics |= {name: fmean(correct) for name, correct in answers.items()}
    if blocks := [(sample.loss, sample.tokens or 0) for sample in result.samples if sample.loss is not None]:
        losses, tokens = zip(*blocks, strict=True)
        metrics["perplexity"] = math.exp(fmean(losses, tokens))
    return metrics


def run_metrics(results: Results) -> dict[str, float]:
    """Headline horizons, in distance units. A lower bound is named as one.

    A metric cannot carry a warning, so incomplete and over-budget results are left out.
    """
    swept = [column for column in MATCH if results.jobs[column].n_unique() > 1]
    sound = results.horizons.filter("headline", "complete", ~pl.col("over_budget")).drop_nulls("horizon")
    return {
        ".".join(
            [
                f"{row['track']}_horizon" + "_at_least" * (row["status"] == "at_least"),
                *(row[c] for c in ("system", *swept)),
            ]
        ): row["horizon"]
        for row in sound.iter_rows(named=True)
    }
