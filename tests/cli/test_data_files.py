import json
import re

import pytest

from tests.datafiles import locomo, longmemeval, write
from tests.judges import sound_judge
from tests.server import completion, error, serving


@pytest.fixture
def data(tmp_path):
    rubric = longmemeval("taste", question_type="single-session-preference")
    return write(tmp_path / "data.json", *map(longmemeval, ("right", "wrong", "skipped", "q_abs")), rubric)


def answers(path, **given):
    return write(path, *({"question_id": name, "hypothesis": text} for name, text in given.items()))


def test_check_reports_on_data_answers_and_suites(command, data, tmp_path):
    write(tmp_path / "locomo", locomo())
    answers(tmp_path / "answers", right="3")
    expected = {
        "data.json": ["longmemeval", 5, 15],
        "locomo": ["locomo", 3, 3],
        "answers": ["hypotheses", 1, None],
        "suite.yaml": ["suite", 16, None],
    }
    for name, values in expected.items():
        report = json.loads(command("check", name, "--json")[1])
        assert [report[key] for key in ("format", "questions", "turns")] == values
        assert isinstance(report["repairs"], dict)
    assert "5  histories sorted by date" in command("check", "data.json")[1]


def test_missing_answers_stay_in_the_denominator_and_rubrics_leave_it(command, data, tmp_path):
    answers(tmp_path / "answers", wrong="Two.", right="Three bikes.", q_abs="I don't know.", taste="Tea.")
    code, output, _ = command("score", "data.json", "answers", "--out", "new/out.jsonl")
    assert code == 0
    rows = map(json.loads, (tmp_path / "new" / "out.jsonl").read_text().splitlines())
    assert [(row["question_id"], row["status"], row["correct"]) for row in rows] == [
        ("right", "scored", True),
        ("wrong", "scored", False),
        ("skipped", "missing", None),
        ("q_abs", "scored", True),
        ("taste", "unscored", None),
    ]
    (overall,) = [line.split() for line in output.splitlines() if line.startswith("overall")]
    assert [overall[1], *overall[-4:]] == ["50.0%", "2", "4", "1", "1"]
    assert "Of the 3 that have one, 66.7% are right" in output
    assert "Always abstaining would earn 25.0%" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data.json stray --out out", 'stray: record 1: question_id: the data has no question "other"'),
        ("data.json twice --out out", 'twice: record 2: the question "right" is in record 1 too'),
        ("good data.json --out out", "good holds hypotheses"),
        ("data.json absent --out out", "there is no file absent"),
        ("data.json good --out good", "--out would overwrite good"),
        ("data.json good --out .", "cannot write"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(command, data, tmp_path, arguments, message):
    answers(tmp_path / "stray", other="3")
    before = answers(tmp_path / "good", right="3").read_text()
    (tmp_path / "twice").write_text(before * 2)
    code, _, error = command("score", *arguments.split())
    assert (code, error[: len(message) + 7]) == (2, f"error: {message}")
    assert not (tmp_path / "out").exists()
    assert (tmp_path / "good").read_text() == before


def test_locomos_adversarial_questions_get_no_token_f1_here_either(command, tmp_path):
    write(tmp_path / "locomo", locomo())
    answers(tmp_path / "answers", **{"conv-1/0": "In 2022", "conv-1/2": "No"})
    command("score", "locomo", "answers", "--out", "out.jsonl")
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [row["token_f1"] for row in rows] == [pytest.approx(2 / 3), None, None]


def judged(command, reply):
    with serving(reply) as server:
        judge = ["--judge", "name=j", "--judge", f"url={server.url}", "--judge", "retries=0"]
        return *command("score", "data.json", "answers", "--out", "out.jsonl", *judge), server


def test_a_model_judge_scores_rubrics_and_is_itself_measured(command, data, tmp_path):
    def reply(body):
        answer = json.loads(body["messages"][1]["content"])["answer"]
        special = {"Two.": error(500), "Tea.": completion("Perhaps."), "Lots.": completion("**Yes**")}
        return special.get(answer) or sound_judge(body)

    answers(tmp_path / "answers", wrong="Two.", right="Lots.", taste="Tea.")
    code, output, _, server = judged(command, reply)
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["status"], row["correct"], row["judge_reply"]) for row in rows] == [
        ("scored", True, "**Yes**"),
        ("failed", None, None),
        ("missing", None, None),
        ("missing", None, None),
        ("unscored", None, "Perhaps."),
    ]
    assert (code, rows[0]["scorer"]) == (1, f"judge j(url={server.url}), prompt 2")
    assert rows[0]["offline_correct"] is False
    output = " ".join(output.split())
    assert "the judge passes 1 that the offline scorer fails, and fails 0 that it passes" in output
    assert "Given a vague sentence as the answer, the scorer passes 0 of 5" in output


@pytest.mark.parametrize("always", ["no", "yes", "The question is about bikes."])
def test_an_unfit_judge_scores_nothing_and_leaves_earlier_verdicts(command, tmp_path, always):
    records = (
        longmemeval(f"q{n}", question=f"Which town, in year {n}?", answer=f"Town{n}") for n in range(6)
    )
    write(tmp_path / "data.json", *records)
    answers(tmp_path / "answers", **{f"q{n}": f"I think Town{n}" for n in range(6)})
    (tmp_path / "out.jsonl").write_text("earlier")
    code, output, message, server = judged(command, lambda _: completion(always))
    assert (code, output, (tmp_path / "out.jsonl").read_text()) == (2, "", "earlier")
    assert "cannot tell right answers from wrong ones" in " ".join(message.split())
    assert "I think" not in str(server.bodies)


@pytest.mark.parametrize(("always", "answer"), [("yes", "Nine."), ("no", "I think 3.")])
def test_a_constant_judge_is_stopped_on_a_file_of_one_question(command, tmp_path, always, answer):
    write(tmp_path / "data.json", longmemeval("q"))
    answers(tmp_path / "answers", q=answer)
    with serving(lambda _: completion(always)) as server:
        judge = "--judge", "name=j", "--judge", f"url={server.url}"
        code, _, message = command("score", "data.json", "answers", "--out", "out", *judge)
    assert (code, (tmp_path / "out").read_text()) == (2, "") and "same verdict" in " ".join(message.split())


def overall_row(output):
    (row,) = [line for line in output.splitlines() if line.startswith("overall")]
    return [float(number) for number in re.findall(r"[\d.]+", row)]


def test_errata_correct_the_gold_and_are_counted(command, data, tmp_path):
    answers(tmp_path / "answers", wrong="Two.", right="Three.", skipped="No idea.", q_abs="I don't know.")
    write(
        tmp_path / "errata",
        {"question_id": "wrong", "answer": 2},
        {"question_id": "skipped", "exclude": True},
    )
    code, output, _ = command("score", "data.json", "answers", "--errata", "errata", "--out", "out")
    assert (code, overall_row(output)[3:5]) == (0, [3, 3])
    assert "Errata: 1 corrected and 1 left out" in output
    assert "excluded questions: 1" in command("check", "data.json", "--errata", "errata")[1]
    assert (
        "would overwrite"
        in command("score", "data.json", "answers", "--errata", "errata", "--out", "errata")[2]
    )


@pytest.mark.parametrize(("histories", "widths"), [(40, (28, 32)), (4, (60, 80))])
def test_questions_about_one_history_do_not_narrow_the_interval(command, tmp_path, histories, widths):
    """Half of the histories are answered rightly. Wilson's width is 30 points at n = 40, and 70 at 4."""

    def record(number):
        said = [{"role": "user", "content": f"History {number % histories}."}]
        return longmemeval(f"q{number}", haystack_sessions=[said, [], []])

    write(tmp_path / "data", *map(record, range(40)))
    answers(tmp_path / "answers", **{f"q{number}": "3" if number % 2 else "7" for number in range(40)})
    value, low, high, *_ = overall_row(command("score", "data", "answers", "--out", "out")[1])
    assert value == 50
    assert widths[0] < high - low < widths[1]


def test_an_empty_document_is_called_empty(command, tmp_path):
    (tmp_path / "templates.yaml").write_text("# nothing yet\n")
    code, _, message = command("check", "templates.yaml")
    assert code == 2 and "it is empty" in message
