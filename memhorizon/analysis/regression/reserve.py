"""A night's reserve: further questions, asked once for the baseline and again where a fall is suspected.

A system whose first questions alone would raise an alarm is always asked the reserve too, so an alarm rests
on both together, and the second look needs no correction.
"""

from functools import cache

from memhorizon.analysis.regression.sides import GROUP, Side, sides_of
from memhorizon.analysis.results import read_results
from memhorizon.backends.warehouse.read import Database, frame
from memhorizon.core.run.job import RESERVE

Key = tuple[str, ...]  # the columns of GROUP, with the variant that the reserve extends, and then the system
_ENTRY = ", ".join((*GROUP, "system"))
# A baseline that was pinned by hand may have no reserve. The first night that matched it then stands in.
_SOURCES = f"""
SELECT {_ENTRY}, arg_min(run, started) FROM (
    SELECT {_ENTRY}, run, started FROM jobs JOIN runs USING (run)
    WHERE id_prefix = '{RESERVE}/' AND run != $2
        AND (run = $1 OR (baseline = $1 AND verdict IN ('no_regression', 'too_few_samples')
                          AND started < (SELECT started FROM runs WHERE run = $2)))
    GROUP BY ALL HAVING bool_and(jobs.status IN ('finished', 'over_budget'))
) GROUP BY ALL"""


def extended_variant(variant: str) -> str | None:
    """Returns the variant of which this one is the reserve, if it is one."""
    *settings, last = variant.split(", ")
    return ", ".join(settings) if last == RESERVE else None


def reserve_runs(db: Database, baseline: str, night: str) -> dict[Key, str]:
    """Returns the run that holds the baseline's reserve, for each system and benchmark that has one."""
    rows = frame(db, _SOURCES, baseline, night).rows()
    return {(*row[:3], extended_variant(row[3]) or "", row[4]): row[5] for row in rows}


def baseline_reserves(db: Database, baseline: str, night: str) -> dict[Key, Side]:
    reserves_in = cache(lambda run: reserves_of(sides_of(read_results(db, run))))
    return {key: reserves_in(run)[key] for key, run in reserve_runs(db, baseline, night).items()}


def reserves_of(sides: dict[tuple[str, ...], dict[str, Side]]) -> dict[Key, Side]:
    return {
        (*group[:3], variant, system): side
        for group, systems in sides.items()
        if (variant := extended_variant(group[3])) is not None
        for system, side in systems.items()
    }
