import pytest

from memhorizon.analysis.regression.baseline_check import check_against_baseline, markdown_summary
from memhorizon.analysis.results import read_results
from memhorizon.backends import warehouse
from memhorizon.backends.webhooks import Notification
from memhorizon.core.sample import Sample
from tests import stored

RIGHT = stored.answers({1: "11 " * 20})
GOOD, BROKEN = stored.job("a", RIGHT), stored.job("b", status="failed")


@pytest.mark.parametrize(
    ("baseline", "tonight", "verdict", "words"),
    [
        (None, [GOOD], "baseline", "is the baseline"),
        (None, [GOOD, BROKEN], "failed", "b failed on threeh/access: OSError"),
        ([GOOD], [GOOD], "no_regression", "against old"),
        ([GOOD, stored.job("b", RIGHT)], [GOOD], "not_comparable", "tonight lacks: b on threeh"),
        ([stored.job("a", RIGHT[:4])], [stored.job("a", RIGHT[:4])], "no_regression", "too few"),
        ([GOOD], [GOOD, BROKEN], "failed", "1 of 2 jobs failed"),
        ([GOOD], [stored.job("a", stored.answers({1: "00 " * 20})), BROKEN], "regression", "jobs failed"),
        ([GOOD], [stored.job("a", RIGHT, model="other")], "not_comparable", "model was m and is other"),
        ([stored.job("a", status="missing")], [GOOD], "not_comparable", "the baseline old lacks results"),
    ],
)
def test_a_nights_verdict(tmp_path, baseline, tonight, verdict, words):
    home = stored.home_with(tmp_path, baseline and "old", old=baseline or [GOOD], new=tonight)
    with warehouse.reading(home) as db:
        results = read_results(db)
    news, _ = check_against_baseline(home, "suite", results, 0.02)
    assert news.verdict == verdict
    assert words in " ".join([news.subject, *news.lines])


def test_a_fall_on_a_file_with_one_history_is_a_regression(tmp_path):
    def night(correct):
        about = {"track": "answers", "cluster": "the history", "correct": correct}
        return [stored.job("a", [Sample(sample_id=f"q{n}", question=f"{n}?", **about) for n in range(30)])]

    home = stored.home_with(tmp_path, "old", old=night(True), new=night(False))
    with warehouse.reading(home) as db:
        news, _ = check_against_baseline(home, "suite", read_results(db), 0.02)
    assert news.verdict == "regression"


def test_an_errors_text_stays_text_in_the_summary():
    text = markdown_summary(Notification("s", "failed", "failed", ["<img src=x> [a](b) | *c*\n# d"]))
    assert text.splitlines()[-1] == "- &#60;img src=x&#62; &#91;a&#93;(b) &#124; &#42;c&#42; &#35; d"
