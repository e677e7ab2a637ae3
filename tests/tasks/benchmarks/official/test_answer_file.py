"""`score --checkout` on stand-in checkouts, with scores that were worked out by hand."""

import hashlib
import json
from types import SimpleNamespace

import pytest

from memhorizon.cli.commands.score_official import score_official
from memhorizon.core.errors import InputError
from memhorizon.tasks.benchmarks.official import longmemeval as official
from memhorizon.tasks.benchmarks.official.checkout import Checkout
from tests import datafiles
from tests.datafiles import longmemeval, write
from tests.judges import sound_judge
from tests.server import completion, error, serving
from tests.tasks.benchmarks.official import stand_ins
from tests.tasks.benchmarks.official.test_other_protocols import beam_judge


@pytest.fixture
def score(tmp_path, capsys):
    def score(data, files, answers, judge=None, name="gpt-4o-2024-08-06", out="out.jsonl", errata=None):
        def reply(body):
            prompt = body["messages"][-1]["content"]
            if "|" not in prompt:  # the judge's test, with our own prompt
                return sound_judge(body)
            asked.append(prompt)
            return completion(said) if isinstance(said := judge(prompt), str) else said

        asked, checkout = [], stand_ins.checkout(tmp_path / "clone", files)
        given = write(
            tmp_path / "answers", *({"question_id": k, "hypothesis": v} for k, v in answers.items())
        )
        with serving(reply) as server:
            options = [f"name={name}", f"url={server.url}", "retries=0"] if judge else []
            ok = score_official(str(data), str(given), tmp_path / out, checkout, options, errata)
        rows = [json.loads(line) for line in (tmp_path / out).read_text().splitlines()]
        output = " ".join(capsys.readouterr().out.split())
        return SimpleNamespace(
            ok=ok, rows=rows, scores=[r["score"] for r in rows], output=output, asked=asked
        )

    return score


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Two of LongMemEval's questions. The stand-ins are taken for the published prompts and data."""
    data = write(tmp_path / "data", longmemeval(), longmemeval("q2_abs", question="And cars?"))
    checkout = Checkout.find(stand_ins.checkout(tmp_path / "clone", stand_ins.LONGMEMEVAL), "")
    known = official.LongMemEvalProtocol.read(checkout).fingerprint
    monkeypatch.setattr(official.LongMemEvalProtocol, "verified", (known,))
    monkeypatch.setattr(official, "_FILES", {hashlib.sha256(data.read_bytes()).hexdigest(): "tiny file"})
    return data


@pytest.fixture
def locomo(tmp_path):
    record = datafiles.locomo()
    record["conversation"]["session_10"][1]["speaker"] = "Bo"
    record["qa"][2] = {"question": "Who?", "answer": "Ana, Bo and Cy", "evidence": [], "category": 1}
    return write(tmp_path / "locomo", record)


def passes_updates(prompt):
    return "Yes." if prompt.startswith("newest") else "No."


def test_longmemevals_judge_gets_each_answer_as_it_stands(score, data):
    found = score(data, stand_ins.LONGMEMEVAL, {"q1": " 3\n", "q2_abs": "<think>Hm</think>2"}, passes_updates)
    assert set(found.asked) == {
        "newest|How many bikes do I own?|3| 3\n",
        "unknowable|And cars?|3|<think>Hm</think>2",
    }
    assert (found.ok, found.scores) == (True, [1, 0])
    assert "abstention, of any type 0.0%" in found.output and "overall 50.0%" in found.output
    assert "The scoring is that of scores published for LongMemEval (tiny file)." in found.output


def test_a_missing_answer_earns_nothing_and_ends_the_claim(score, data):
    found = score(data, stand_ins.LONGMEMEVAL, {"q1": "3"}, passes_updates, name="small")
    assert [(row["status"], row["score"]) for row in found.rows] == [("scored", 1), ("missing", None)]
    assert "overall 50.0%" in found.output and "scored answers alone, it is 100.0%" in found.output
    assert "the judge is small, not gpt-4o-2024-08-06; 1 of 2 questions have no answer." in found.output


def test_a_failed_judge_leaves_a_question_out_and_fails_the_command(score, data):
    answers = {"q1": "3", "q2_abs": "2"}
    found = score(data, stand_ins.LONGMEMEVAL, answers, lambda text: error(500) if "cars" in text else "yes")
    assert (found.ok, found.scores) == (False, [1, None])
    assert "overall 100.0%" in found.output and "not comparable" in found.output
    assert "1 of 2 questions have no score" in found.output


@pytest.mark.parametrize(("choice", "earns"), [("It is NOT mentioned", 1), ("No.", 0), ("(a)", 0), ("b", 0)])
def test_locomos_letters_name_no_option_outside_the_run_that_drew_their_order(score, locomo, choice, earns):
    found = score(
        locomo, stand_ins.LOCOMO, {"conv-1/0": "In 2022.", "conv-1/1": choice, "conv-1/2": "Bo, Ana"}
    )
    assert found.scores == pytest.approx([2 / 3, earns, 5 / 6])
    assert ("1 answers to a choice are a letter" in found.output) == (choice in ("(a)", "b"))


def test_facts_are_scored_by_subset_and_one_without_answers_has_no_score(score, tmp_path):
    data = write(tmp_path / "facts", stand_ins.facts(), stand_ins.facts("mh_6k"))
    answers = {"factconsolidation_sh_6k_no0": "Porto or Den Haag", "factconsolidation_sh_6k_no1": "flute"}
    found = score(data, stand_ins.FACTS, answers)
    assert found.scores == [1, 0, None, None]
    assert found.rows[0]["metrics"] == {"exact_match": 0, "token_f1": pytest.approx(2 / 3)}
    assert "mh_6k – 2 2 0 sh_6k 50.0%" in found.output and "chunks" not in found.output


def test_beams_answers_are_marked_and_ordered(score, tmp_path):
    answers = {"1/event_ordering/0": "A\nC\nB\nD", "1/summarization/0": "All of it."}
    data = stand_ins.beam_chat(tmp_path / "1")
    found = score(data, stand_ins.beam_files(), answers, beam_judge, name="gpt-4.1-mini")
    assert found.scores == pytest.approx([5 / 6, 1 / 2])
    assert "overall 66.7%" in found.output and "The BEAM score is not comparable" in found.output


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"judge": None}, "needs a judge; add --judge name=gpt-4o-2024-08-06"),
        ({"errata": "errata.jsonl"}, "--errata is no part of an official protocol"),
        ({"out": "data"}, "--out would overwrite"),
        ({"answers": {"q3": "3"}}, 'the data has no question "q3"'),
    ],
)
def test_bad_input_is_refused(score, data, changes, message):
    with pytest.raises(InputError, match=message):
        score(data, stand_ins.LONGMEMEVAL, **{"answers": {"q1": "3"}, "judge": str} | changes)


def test_data_that_the_options_do_not_fit_is_refused(score, locomo, tmp_path):
    with pytest.raises(InputError, match=r"--checkout: .* name a clone of github\.com/snap-research/LoCoMo"):
        score(locomo, stand_ins.LONGMEMEVAL, {})
    with pytest.raises(InputError, match="has no judge; remove --judge"):
        score(locomo, stand_ins.LOCOMO, {}, str)
    with pytest.raises(InputError, match="holds conversations, which has no official protocol"):
        score(write(tmp_path / "own", datafiles.conversations()), stand_ins.LOCOMO, {})
