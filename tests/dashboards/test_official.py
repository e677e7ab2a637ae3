"""The view, the terminal, MLflow's metrics and the page say the same of a result by an official protocol."""

from dataclasses import replace

import pytest

from memhorizon.analysis.mlflow_metrics import run_metrics
from memhorizon.analysis.official import official_labels
from tests import stored
from tests.dashboards.browser import VIEWS, publish

PROTOCOL = "LoCoMo (locomo10.json)"
CUT, JUDGE = "the history was cut to the window", "the judge is <b>mine</b>"


def job(system, f1s, deviations=((),) * 4, **changes):
    samples = [
        replace(sample, metrics={"locomo_f1": f1}, deviations=own, **changes)
        for sample, f1, own in zip(stored.free_answers("1110"), f1s, deviations, strict=True)
    ]
    samples = [replace(sample, protocol=PROTOCOL, official_metric="locomo_f1") for sample in samples]
    return stored.job(system, samples, benchmark="longmemeval", variant="protocol=official", pooled=True)


def jobs():
    return [
        job("dense", [1, 0.5, 0.2, 0]),
        job("window", [0.5, 0.25, 0, None], [(JUDGE, CUT), (JUDGE, CUT), (JUDGE,), (JUDGE,)]),
        job("oracle", [None] * 4, status="skipped", correct=None),
    ]


DEVIATIONS = [JUDGE, f"{CUT} (2 of 4 questions)", "1 of 4 questions have no score"]


def test_the_view_the_terminal_and_mlflow_agree(tmp_path):
    own = stored.job("dense", stored.free_answers("1000"), benchmark="longmemeval", pooled=True)
    results = stored.results(tmp_path, *jobs(), own)
    assert results.comparability.select("system", "value", "n", "comparable", "deviations").rows() == [
        ("dense", pytest.approx(0.425), 4, True, []),
        ("window", 0.25, 3, False, DEVIATIONS),
    ]
    ((_, lines),) = official_labels(results)
    published = f"comparable with scores published for {PROTOCOL}"
    assert lines == [
        f"dense: its LoCoMo F1 of 42.5% is {published}.",
        f"window: its LoCoMo F1 of 25.0% is not {published}: {'; '.join(DEVIATIONS)}.",
        "The ranking and the verdict go by accuracy, which its authors do not report.",
    ]
    assert run_metrics(results) == {
        "longmemeval_answers_accuracy.dense": 0.25,
        "longmemeval_official_locomo_f1.dense.protocol=official": pytest.approx(0.425),
        "longmemeval_official_locomo_f1.window.protocol=official": 0.25,
        "longmemeval_official_comparable.dense.protocol=official": 1,
        "longmemeval_official_comparable.window.protocol=official": 0,
    }


@pytest.mark.slow
def test_the_page_shows_the_official_score_with_its_label(reader, tmp_path):
    own = stored.job("dense", stored.free_answers("1000"), benchmark="longmemeval", pooled=True)
    home = stored.home_with(tmp_path, own=[own], today=jobs())
    publish(home, "today")
    for view in ("overview", "benchmarks"):
        reader.open(home.dashboard, view=view)
        rows = reader.table("LongMemEval (protocol=official) official scores")
        assert {name: (score.split()[0], *rest) for name, (score, *rest) in rows.items()} == {
            "dense": ("42.5%", "yes", "none"),
            "window": ("25.0%", "no", " ".join(DEVIATIONS)),
        }
        assert f"published for {PROTOCOL}. The ranking and the verdict go by accuracy" in reader.text()
    reader.click('[data-name$="official scores"] tbody tr:nth-child(2) td a')
    reader.click('[data-name="Samples"] tbody th a')
    assert f"Official protocol {PROTOCOL} Deviations {JUDGE}" in reader.text()
    for view in VIEWS:
        reader.click(f"#tab-{view}")
        assert not {"undefined", "null", "NaN", "NaN%"} & set(reader.text().split()), view
    assert "Official protocol" not in reader.open(home.dashboard, run="own").text()
