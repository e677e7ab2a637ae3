import hashlib
import itertools
from pathlib import Path

import pytest
import yaml

from memhorizon.core.errors import InputError
from memhorizon.tasks.benchmarks.longmemeval import generated
from memhorizon.tasks.scoring.grading import Case
from memhorizon.tasks.scoring.offline import OfflineScorer, models

ANSWERS = yaml.load(Path(__file__).with_name("offline_answers.yaml").read_bytes(), yaml.BaseLoader)
ANSWERABLE = [each for each in ANSWERS if each.get("rule") != "abstention"]


def passing(question, gold, answers, rule="fact"):
    grades = OfflineScorer().grade([Case(rule, question, gold, answer) for answer in answers])
    return [answer for answer, grade in zip(answers, grades, strict=True) if grade.correct]


@pytest.fixture
def no_hub(monkeypatch):
    def refuse(*_, **__):
        raise OSError("no route to the hub")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.setattr(models, "_load", models._load.__wrapped__)
    models.relate.cache_clear()
    models.answer_probabilities.cache_clear()


@pytest.mark.parametrize("case", ANSWERS, ids=lambda case: case["gold"])
def test_equivalents_pass_and_near_misses_fail(case):
    answers = case["right"] + case["wrong"]
    assert passing(case["ask"], case["gold"], answers, case.get("rule", "fact")) == case["right"]


def test_saying_nothing_earns_nothing():
    for case in ANSWERABLE:
        empty = ["", "...", "I don't know.", "It depends on what you told me.", case["ask"]]
        assert passing(case["ask"], case["gold"], empty) == [], case["gold"]


def test_any_text_is_right_against_itself():
    for text in {answer for case in ANSWERS for answer in case["right"] + case["wrong"]}:
        assert passing("What did I write?", text, [text]) == [text]


def test_the_gold_is_right_in_any_case_and_markup():
    for case in ANSWERABLE:
        gold = case["gold"]
        forms = [
            gold.upper(),
            f"**{gold}**",
            f"{gold}.",
            f"Answer: {gold}",
            f"<think>No idea.</think>\n{gold}",
        ]
        assert passing(case["ask"], gold, forms) == forms


@pytest.mark.usefixtures("no_hub")
def test_generated_questions_pass_only_their_own_value_and_need_no_model():
    for topic in generated.load_wordings("development")["topics"]:
        values = topic["values"].split()
        for (question, lead), gold in itertools.product(topic["plain"].values(), values):
            question, other = question.format(key="Ines"), values[values.index(gold) - 1]
            right = [gold, f"{lead.format(key='Ines')} {gold}."]
            wrong = [f"{gold} or {other}", f"{other} and {gold}", f"Not {gold}.", *set(values) - {gold}]
            assert passing(question, gold, right + wrong) == right


@pytest.mark.usefixtures("no_hub")
def test_without_its_model_the_scorer_stops_and_does_not_guess():
    with pytest.raises(InputError, match="hf download"):
        OfflineScorer().check()
    with pytest.raises(InputError, match="no route to the hub"):
        passing("What did I buy?", "a striped wool scarf", ["a scarf of wool"])


@pytest.mark.parametrize(
    "piece", ["9", "1,", "(", "_", "one ", "3 or ", "31 February 9999 ", "9999 years before 1 May 1800 "]
)
def test_degenerate_answers_are_graded_wrong(piece):
    for gold in ("7", "4 March 2024", "Oslo", "Yes"):
        assert passing("Did I say what it was?", gold, [piece * 500]) == []


def test_a_rubric_is_left_unscored():
    (grade,) = OfflineScorer().grade([Case("rubric", "Any tips?", "The user would prefer tea.", "Try tea.")])
    assert (grade.correct, grade.status) == (None, "unscored")


def test_the_version_rises_when_the_rules_change():
    """If this fails, raise the version in the scorer's name, unless no verdict can have moved.

    Then put the new hash here.
    """
    folder = Path(models.__file__).parent
    files = sorted([*folder.rglob("*.py"), folder.parent / "normalize.py"])
    code = hashlib.sha256(b"".join(word for file in files for word in file.read_bytes().split()))
    assert (OfflineScorer.name, code.hexdigest()[:12]) == ("offline 2", "8e7b3b3df5db")
