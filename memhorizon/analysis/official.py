"""Words the `comparability` view for the terminal."""

from collections.abc import Iterator

from memhorizon.analysis.results import Results
from memhorizon.analysis.summary import title_of
from memhorizon.analysis.tables import METRIC_NAMES
from memhorizon.analysis.views.ranking import MATCH, Row


def official_labels(results: Results) -> Iterator[tuple[str, list[str]]]:
    """Yields the title of each benchmark that ran by its official protocol, with a line for each system."""
    if results.comparability.is_empty():
        return
    for _, group in results.comparability.group_by(MATCH, maintain_order=True):
        rows = group.to_dicts()
        lines = [label(row) for row in rows]
        if rows[0]["metric"] != "accuracy":
            lines.append("The ranking and the verdict go by accuracy, which its authors do not report.")
        yield title_of(rows[0]), lines


def label(row: Row) -> str:
    # Published scores have three digits.
    value = "" if row["value"] is None else f" of {row['value']:.1%}"
    score = f"{row['system']}: its {METRIC_NAMES[row['metric']]}{value}"
    published = f"comparable with scores published for {row['protocol']}"
    if row["comparable"]:
        return f"{score} is {published}."
    return f"{score} is not {published}: {'; '.join(row['deviations'])}."
