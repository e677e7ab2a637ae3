"""LoCoMo, FactConsolidation and BEAM on stand-in checkouts, with scores that were worked out by hand."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.verbatim import VerbatimSession
from memhorizon.core.episode import Question, VerbatimChat
from memhorizon.core.errors import InputError
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.text.transcript import build_prompt
from memhorizon.tasks.benchmarks.beam.judge import BeamJudge
from memhorizon.tasks.benchmarks.official.checkout import Checkout
from memhorizon.tasks.planning.check import check_file
from memhorizon.tasks.planning.plan import make_plan
from tests import datafiles, tiny
from tests.datafiles import write
from tests.server import completion
from tests.tasks.benchmarks.official import stand_ins


def prompts(found):
    return [body["messages"][-1]["content"] for body in found.read]


@pytest.fixture
def locomo(tmp_path):
    record = datafiles.locomo()
    record["conversation"]["session_10"][1]["speaker"] = "Bo"
    record["qa"][2] = {"question": "Who?", "answer": "Ana, Bo and Cy", "evidence": [], "category": 1}
    checkout = stand_ins.checkout(tmp_path / "clone", stand_ins.LOCOMO)
    data = str(write(tmp_path / "data", record))
    return {"longmemeval": {"data": data, "protocol": "official", "checkout": checkout}}


def test_locomo_shows_the_newest_session_first_and_scores_by_f1(run, locomo):
    found = run(locomo, lambda prompt: "In 2022." if "When" in prompt else "Bo, Ana")
    history = (
        "Ana & Bo\n@12:05 pm on 8 May, 2023\nAna> Said at D10:1.\nBo> Said at D10:2. [a photo of a dog]\n"
        "@12:05 am on 8 May, 2023\nAna> Said at D2:1.\n" + "\n" * 6
    )
    assert {f"{history}Briefly: When? As a date.", f"{history}Briefly: Who?"} < set(prompts(found))
    assert {body["max_tokens"] for body in found.read} == {32}
    f1s = [sample.metrics["locomo_f1"] for sample in found.samples.values()]
    assert f1s == pytest.approx([2 / 3, 0, (1 + 2 / 3) / 2])
    assert found.scores["locomo_f1", "plain"] == pytest.approx(0.5)
    assert (found.label["metric"], found.label["comparable"]) == ("locomo_f1", False)


@pytest.mark.parametrize(("form", "picks_abstention"), [("{}", True), ("({})", True), ("({})", False)])
def test_a_letter_stands_for_its_option_in_locomos_adversarial_questions(run, locomo, form, picks_abstention):
    def read(prompt):
        return form.format("A" if ("a=It is not mentioned b=the trap" in prompt) == picks_abstention else "B")

    sample = run(locomo, read).samples["conv-1/1"]
    expected = ("It is not mentioned", 1) if picks_abstention else ("the trap", 0)
    assert (sample.answer, sample.metrics["locomo_f1"]) == expected


@pytest.fixture
def facts(tmp_path):
    data = tmp_path / "facts.parquet"
    parquet.write_table(pa.Table.from_pylist([stand_ins.facts(), stand_ins.facts("mh_6k")]), data)
    given = {"data": str(data), "checkout": stand_ins.checkout(tmp_path / "clone", stand_ins.FACTS)}
    return lambda **changes: {"factconsolidation": given | {"subsets": ["sh_6k"]} | changes}


@pytest.mark.parametrize(
    ("reply", "correct", "exact", "f1"),
    [
        ("hague!", True, 1, 1),
        ("Well.\nAnswer: Den Haag", True, 1, 1),
        ("Porto or the Hague", True, 0, 0.5),
        ("\nHague\nor not", True, 0, 0.5),  # its first line is empty
        ("Haag", False, 0, 2 / 3),
        ("", False, 0, 0),
    ],
)
def test_any_accepted_answer_inside_the_reply_is_right(run, facts, reply, correct, exact, f1):
    found = run(facts(), lambda _: reply)
    context = "(Some facts:\n0. Ada lives in Porto. 1. Bo plays the oboe. 2. Ada lives in The Hague.)"
    asked = {"role": "user", "content": f"{context}\nLatest: Where does Ada live?"}
    assert [{"role": "system", "content": "Keep facts."}, asked] in [body["messages"] for body in found.read]
    sample = found.samples["factconsolidation_sh_6k_no0"]
    assert (sample.correct, sample.metrics) == (
        correct,
        {"exact_match": exact, "token_f1": pytest.approx(f1)},
    )
    assert (len(found.samples), found.judged) == (2, [])


def test_facts_are_never_comparable_and_the_label_says_why(run, facts):
    deviations = run(facts(), lambda _: "oboe", model={"temperature": 0.7}).label["deviations"]
    assert deviations[0] == "the data cannot be checked, since the published file's hash is not known"
    assert deviations[-1] == "the facts are split into chunks by their characters, not by tiktoken's tokens"


def test_a_store_gets_each_fact_alone_and_is_searched_with_the_bare_question(run, facts):
    sample = run(facts(), lambda _: "?", system="retrieval").samples["factconsolidation_sh_6k_no1"]
    assert "Bo plays the oboe" in sample.notes
    assert "Ada" not in sample.notes


def test_check_reads_facts_from_parquet_and_from_json(facts, tmp_path):
    lines = write(tmp_path / "facts.jsonl", stand_ins.facts(), stand_ins.facts("mh_6k"))
    report = check_file(facts()["factconsolidation"]["data"])
    assert report == check_file(str(lines))
    assert (report.format, report.turns, report.types) == ("factconsolidation", 8, {"mh_6k": 2, "sh_6k": 2})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"answers": [["oboe"]]}, "record 1: answers: it has 1 entries, and questions 2"),
        ({"answers": [["oboe"], []]}, r"answers\[1\]"),
        ({"metadata": {"qa_pair_ids": ["eventqa_no0", "eventqa_no1"]}}, "only the split Conflict_Resolution"),
    ],
)
def test_a_bad_record_of_facts_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        check_file(str(write(tmp_path / "facts", stand_ins.facts(**changes))))


def test_a_subset_that_the_file_lacks_is_refused(run, facts):
    with pytest.raises(InputError, match='no subset in this file named "sh_32k"'):
        run(facts(subsets=["sh_6k", "sh_32k"]), str)


@pytest.fixture
def beam(tmp_path):
    data = stand_ins.beam_chat(tmp_path / "100K/1")

    def options(cast="float", **changes):
        checkout = stand_ins.checkout(tmp_path / "clone", stand_ins.beam_files(cast))
        return {"beam": {"data": data, "checkout": checkout} | changes}

    return options


def beam_judge(prompt):
    """Gives a rubric's item the mark that it names, and takes equal texts for one event."""
    *_, first, second = prompt.split("|")
    if prompt.startswith("<question>|"):
        return f'```json\n{{"score": {first}, "reason": "its score: 1"}}\n```'
    return "YES" if first == second else "NO"


@pytest.mark.parametrize(("cast", "mean"), [("float", 1 / 2), ("int", 1 / 3)])
def test_beam_sends_the_chat_and_adds_up_marks_as_the_checkout_does(run, beam, cast, mean):
    found = run(beam(cast), lambda _: "A\nC\nB\nD", beam_judge)
    said = [{"role": ("user", "assistant")[n % 2], "content": f"Said {n}."} for n in range(4)]
    assert [*said, {"role": "user", "content": "Tell me: Sum up."}] in [
        body["messages"] for body in found.read
    ]
    assert found.scores["beam_score", "summarization"] == pytest.approx(mean)
    assert found.scores["beam_score", "event_ordering"] == pytest.approx(5 / 6)  # of 6 pairs, 5 agree
    assert found.scores["accuracy", "plain"] == 0


def test_a_line_break_at_the_end_of_an_order_is_one_more_line_as_in_beams_script(run, beam):
    found = run(beam(), lambda _: "D\nC\nB\nA\n", beam_judge)
    # Of 10 pairs, only the 4 with the empty line agree.
    assert found.scores["beam_score", "event_ordering"] == pytest.approx(0.4)


@pytest.mark.parametrize(
    "verdict",
    [
        '{"reason": "To earn score: 1 it needs a date.", "score": 0.5}',
        r'{"reason": "Not {\"score\": 1}.", "score": "0.5"}',
        "{'score': 0.5}",
        "score: 0.5",
    ],
)
def test_a_mark_is_not_taken_from_the_judges_reason(tmp_path, verdict):
    judge = BeamJudge.read(Checkout.find(stand_ins.checkout(tmp_path, stand_ins.beam_files()), ""))
    assert judge.rubric_score("summarization", [verdict]).value == 0.5


def test_a_judge_that_gives_no_mark_leaves_beams_question_unscored(run, beam):
    found = run(beam(), lambda _: "A\nB\nC\nD", lambda text: "Good." if "0.5" in text else beam_judge(text))
    assert found.samples["1/summarization/0"].status == "unscored"
    assert (found.scores["beam_score", "plain"], found.scores["accuracy", "plain"]) == pytest.approx((1, 1))
    assert found.label["deviations"][-1] == "1 of 2 questions have no score"


def test_beams_label_names_a_cut_reply_and_a_part_of_its_chats(run, beam):
    found = run(beam(), lambda _: completion("A", "length"), beam_judge, judged_by={"name": "gpt-4.1-mini"})
    assert found.label["deviations"] == [
        "the data is not all the published chats of one of BEAM's sizes",
        "the checkout's prompts are not a known version of mohammadtavakoli78/BEAM",
        "replies were cut at max_tokens, and the protocol has no limit",
    ]


def test_a_window_keeps_beams_last_whole_messages_from_one_of_the_users():
    turns = tuple((("user", "assistant")[n % 2], f"Said {n}.") for n in range(6))
    prompt = build_prompt(Question("", max_tokens=1, wording="Well?"))
    asked, each = sum(prompt.lengths(tiny.tokenizer())), len(tiny.tokenizer().encode("Said 0."))
    for fitting, kept in ((6, 6), (5, 4), (4, 4), (1, 0)):
        sent = []

        def send(requests, sent=sent):
            sent += requests
            return [Reply("Fine.")]

        window = asked + fitting * each
        VerbatimSession(VerbatimChat(turns=turns), tiny.tokenizer(), send, window, remembers=True).answer(
            [prompt]
        )
        assert [tuple(each.values()) for each in sent[0].messages] == [*turns[6 - kept :], ("user", "Well?")]


def test_beam_without_a_judge_is_refused(beam, model_folder):
    suite = {"model": str(model_folder), "budget": "large", "systems": ["dense"], "benchmarks": [beam()]}
    with pytest.raises(InputError, match="add a judge"):
        make_plan(load_suite(suite))


def test_check_reads_beams_folders_with_or_without_plans(tmp_path):
    stand_ins.beam_chat(tmp_path / "1")
    stand_ins.beam_chat(tmp_path / "2", in_plans=True)
    report = check_file(str(tmp_path))
    assert (report.format, report.histories, report.independent_histories) == ("beam", 2, 1)
    assert (report.questions, report.turns, report.latest) == (4, 8, "2024-03-15T00:00")
    assert report.repairs == {"evidence ids that name no turn, or several": 2}


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ({"summarization": [{"question": "Sum up."}]}, r"summarization\[0\].rubric: it is missing"),
        ({"summary": []}, 'no ability "summary"; did you mean "summarization"'),
    ],
)
def test_a_bad_question_of_beam_is_named(tmp_path, questions, message):
    with pytest.raises(InputError, match=message):
        check_file(stand_ins.beam_chat(tmp_path / "1", **questions))


def test_a_chat_that_lacks_its_file_is_not_passed_over(tmp_path):
    stand_ins.beam_chat(tmp_path / "1")
    (tmp_path / "2").mkdir()
    with pytest.raises(InputError, match=r"2/chat\.json: cannot read it"):
        check_file(str(tmp_path))
