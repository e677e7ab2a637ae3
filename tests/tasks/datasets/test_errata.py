import pytest

from memhorizon.core.errors import InputError
from memhorizon.tasks.datasets.questions import read_questions
from memhorizon.tasks.planning.check import check_file
from tests.datafiles import conversations, locomo, longmemeval, write


@pytest.fixture
def correct(tmp_path):
    return lambda data, *errata: read_questions(
        write(tmp_path / "data", *data), write(tmp_path / "errata", *errata)
    )


def test_errata_correct_and_leave_out_questions(correct, tmp_path):
    kept, corrected, excluded, _ = correct(
        map(longmemeval, ("same", "slip", "unknown", "known_abs", "bad", "worded")),
        {"question_id": "slip", "answer": 4, "note": "miscounted"},
        {"question_id": "unknown", "abstain": True},
        {"question_id": "known_abs", "corrected_answer": "2"},
        {"question_id": "bad", "exclude": True, "answer": None},
        {"question_id": "worded", "question": "How many now?", "answer": None},
    )
    assert [(each.id, each.answer, each.abstain) for each in kept] == [
        ("same", "3", False),
        ("slip", "4", False),
        ("unknown", None, True),
        ("known_abs", "2", False),
        ("worded", "3", False),
    ]
    assert (kept[-1].text, len(corrected), excluded) == ("How many now?", 4, {"bad"})
    report = check_file(str(tmp_path / "data"), str(tmp_path / "errata"))
    assert (report.questions, report.corrected_questions, report.excluded_questions) == (5, 4, 1)
    assert check_file(str(tmp_path / "errata")).format == "errata"


def test_an_empty_list_changes_nothing(correct):
    assert [question.answer for question in correct([longmemeval()]).kept] == ["3"]


def test_the_locomo_audit_is_read_as_it_is_published(correct):
    def finding(name, question, kind):
        fields = {"question_id": name, "question": question, "golden_answer": "?", "error_type": kind}
        return fields | {"correct_evidence": ["D10:1"], "correct_answer": "The gold is right; see D10:1."}

    (question, _), corrected, excluded, _ = correct(
        [locomo()],
        finding("locomo_4_qa0", "When?", "WRONG_CITATION"),
        finding("locomo_4_qa1", "Why?", "HALLUCINATION"),
        finding("locomo_5_qa2", "Of a conversation that the file lacks?", "HALLUCINATION"),
    )
    assert (question.answer, question.evidence) == ("2022", ((1, 0),))
    assert (corrected, excluded) == ({"conv-1/0"}, {"conv-1/1"})


@pytest.mark.parametrize(
    ("errata", "message"),
    [
        (
            [{"question_id": "mine/9", "answer": "x"}],
            'record 1: question_id: the data has no question "mine/9"',
        ),
        ([{"anwser": "x"}], "anwser: there is no such field"),
        ([{"question": "Which bird?", "better_answer": "otter"}], "better_answer: it would not correct"),
        ([{"note": "odd"}], "give exclude, abstain, answer, tool_call, question or evidence"),
        ([{"exclude": True, "answer": "otter"}], "both exclude and answer"),
        ([{"answer": "otter"}, {"exclude": True}], "record 2: .* an earlier erratum"),
        ([{"answer": "stoat"}], "errata: record 1: options: the answer is not among them"),
        ([{"evidence": ["gone"]}], 'no message has the id "gone"'),
        ([{"exclude": True}], "leaves out every question"),
        ([{"question": "?", "golden_answer": "a", "error_type": "AMBIGUOUS"}], "names none of the data's"),
    ],
)
def test_a_mistake_in_errata_is_named(correct, errata, message):
    with pytest.raises(InputError, match=message):
        correct(
            [conversations(options=["heron", "otter"])], *({"question_id": "mine/0"} | row for row in errata)
        )
