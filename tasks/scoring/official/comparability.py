"""Says of each result under an official protocol whether it can be set beside published scores."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from memhorizon.analysis.results import Results
from memhorizon.analysis.views.ranking import ENTRY, Row

_SCHEMA: dict[str, Any] = {
    **dict.fromkeys((*ENTRY, "protocol", "metric"), pl.String),
    "comparable": pl.Boolean,
    "deviations": pl.List(pl.String),
}


def comparability(results: Results) -> pl.DataFrame:
    """Returns a row for each system under each official protocol. `comparable` means no `deviations`."""
    rows = []
    official = results.samples.drop_nulls("protocol")
    for key, samples in official.group_by(ENTRY, maintain_order=True):
        entry, first = dict(zip(ENTRY, key, strict=True)), samples.row(0, named=True)
        own = entry | {"track": first["track"]}
        scores = results.scores.filter(**own, metric=first["official_metric"], condition="plain")
        deviations = list(_deviations(samples, results.jobs.filter(**own), int(scores["n"].sum())))
        row = {"protocol": first["protocol"], "metric": first["official_metric"]}
        rows.append(entry | row | {"comparable": not deviations, "deviations": deviations})
    return pl.DataFrame(rows, _SCHEMA)


def label(row: Row) -> str:
    """Words a row of `comparability`."""
    published = f"scores published for {row['protocol']}"
    if row["comparable"]:
        return f"{row['system']}: its {row['metric']} is comparable with {published}."
    return f"{row['system']}: not comparable with {published}: {'; '.join(row['deviations'])}."


def _deviations(samples: pl.DataFrame, jobs: pl.DataFrame, scored: int) -> Iterator[str]:
    asked = samples.height
    counts = Counter(text for texts in samples["deviations"].to_list() for text in texts)
    for text, count in counts.items():
        yield text if count == asked else f"{text} ({count:,} of {asked:,} questions)"
    if scored < asked:
        yield f"{asked - scored:,} of {asked:,} questions have no score"
    if missing := jobs.height - samples["job"].n_unique():
        yield f"{missing:,} of {jobs.height:,} jobs have no result"
