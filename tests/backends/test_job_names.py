from dataclasses import replace
from types import SimpleNamespace

import pytest

from memhorizon.backends.tracking.job_names import JobNames
from memhorizon.cli.progress import Reporter
from memhorizon.core.run.job import JobOutcome
from tests.stored import info


@pytest.mark.parametrize(
    ("field", "names"),
    [
        ("system", {"a(k=1, on=[x, y])": "a(k=1) access", "a(k=4, on=[x, y])": "a(k=4) access"}),
        ("system", {"a(on=[x, y, z])": "a(on=[x, y, z]) access", "a(on=[w, y])": "a(on=[w, y]) access"}),
        ("system", {"a": "a access", "a(k=4)": "a(k=4) access", "b(k=4)": "b access"}),
        ("model", {"org/s(url=http://h/v1)": "a access · s", "org/l(url=http://h/v1)": "a access · l"}),
        ("model", {"one/m": "a access · one/m", "two/m": "a access · two/m"}),
        ("model", {"org/m": "a access · m", "org/m(dtype=float16)": "a access · m(dtype=float16)"}),
        ("budget", {"W=8 read=2": "a access", "W=8 read=2 state=1KB": "a access · state=1KB"}),
        ("benchmark", {"threeh": "a threeh/access", "logs": "a logs/access"}),
        ("variant", {"seed=1": "a access · seed=1", "seed=2": "a access · seed=2"}),
    ],
)
def test_a_name_holds_what_differs_in_the_run(field, names):
    jobs = {value: replace(info("a"), **{field: value}) for value in names}
    short = JobNames(list(jobs.values())).short
    assert {value: short(job) for value, job in jobs.items()} == names


def test_jobs_that_are_added_later_differ_from_the_planned_ones():
    planned = replace(info("a"), variant="seed=1")
    short = JobNames([planned]).short
    assert short(replace(planned, round=2)) == "a access, round 2 · seed=1"
    reserve = replace(planned, variant="seed=1, reserve", id_prefix="reserve/")
    assert short(reserve) == "a access, reserve · seed=1"


def test_the_terminal_tells_the_jobs_of_a_sweep_apart(capsys):
    jobs = [SimpleNamespace(info=replace(info("a"), budget=f"W={window} read=2")) for window in (8, 16)]
    reporter = Reporter()
    reporter.queued(jobs, 0)
    for job in jobs:
        reporter.ended(job, JobOutcome("finished"))
    lines = capsys.readouterr().err.splitlines()[-2:]
    assert [line.partition(":")[0] for line in lines] == [
        "[1/2] a threeh/access · W=8",
        "[2/2] a threeh/access · W=16",
    ]
