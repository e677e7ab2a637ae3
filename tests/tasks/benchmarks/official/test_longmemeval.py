"""LongMemEval's protocol on a stand-in checkout, and the label that any official result gets."""

import hashlib
from pathlib import Path

import pytest

from memhorizon.analysis.official import label
from memhorizon.core.errors import InputError
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.benchmarks.official import longmemeval as official
from memhorizon.tasks.benchmarks.official.checkout import Checkout
from memhorizon.tasks.planning.plan import make_plan
from tests import stored
from tests.datafiles import conversations, longmemeval, write
from tests.server import completion, error
from tests.tasks.benchmarks.official import stand_ins

HISTORY = (
    '<1 2023/05/02 (Tue) 09:05>\n[{"role": "user", "content": "I own two bikes."}]'
    "<2 2023/05/02 (Tue) 09:05>\n[]"
    '<3 2023/05/30 (Tue) 23:55>\n[{"role": "assistant", "content": "Any news?"}, '
    r'{"role": "user", "content": "A third bike, from the caf\u00e9 \ud83d\udeb2"}]'
)
ENDING = "|On 2023/05/30 (Tue) 23:40|How many bikes do I own?|"


@pytest.fixture
def options(tmp_path, monkeypatch):
    """Two questions. The stand-ins are taken for the published prompts and data."""
    data = write(tmp_path / "data", longmemeval(), longmemeval("q2_abs", question="And {cars}?"))
    folder = stand_ins.checkout(tmp_path / "clone", stand_ins.LONGMEMEVAL)
    checkout = Checkout.find(folder, "")
    known = official.LongMemEvalProtocol.read(checkout, "con").fingerprint
    monkeypatch.setattr(official.LongMemEvalProtocol, "verified", (known,))
    monkeypatch.setattr(official, "_FILES", {hashlib.sha256(data.read_bytes()).hexdigest(): "tiny file"})
    given = {"data": str(data), "protocol": "official", "checkout": folder, "tracks": ["answers"]}
    return lambda **changes: {"longmemeval": given | changes}


@pytest.mark.parametrize(("reading", "last"), [("con", "Think:"), ("direct", "Say:")])
def test_the_reader_gets_the_checkouts_prompt_and_nothing_else(run, options, reading, last):
    found = run(options(reading=reading), lambda _: "3")
    messages = [{"role": "user", "content": f"Chats:{HISTORY}{ENDING}{last}"}]
    assert {"model": "m", "messages": messages, "max_tokens": 800, "temperature": 0} in found.read


def test_the_judge_gets_the_prompt_of_each_type_and_any_yes_passes(run, options):
    def judge(prompt):
        return completion("In my EYES it", "length") if prompt.startswith("newest") else "No."

    found = run(options(), lambda _: completion(" 3 ", "length"), judge)
    assert {(body["messages"][0]["content"], body["max_tokens"]) for body in found.judged} == {
        ("newest|How many bikes do I own?|3|3", 10),  # though the answer equals its gold, and was cut
        ("unknowable|And {cars}?|3|3", 10),
    }
    assert (found.scores["accuracy", "plain"], found.scores["abstention_accuracy", "plain"]) == (0.5, 0)
    published = "scores published for LongMemEval (tiny file, reading method con)"
    assert label(found.label) == f"dense: its accuracy of 50.0% is comparable with {published}."


def test_an_empty_reply_is_judged_and_stays_in_n(run, options):
    found = run(options(), lambda _: "", lambda _: "no")
    assert [(sample.answer, sample.correct) for sample in found.samples.values()] == [("", False)] * 2


@pytest.mark.parametrize(
    ("changes", "setup", "deviations"),
    [
        ({"limit": 1}, {}, ["limit leaves 1 of 2 questions"]),
        ({"limit": 2}, {}, []),
        ({"max_tokens": 48}, {}, ["max_tokens is 48, not 800"]),
        ({}, {"judged_by": {"name": "small"}}, ["the judge is small, not gpt-4o-2024-08-06"]),
        ({}, {"judged_by": {"name": "openai/gpt-4o-2024-08-06"}}, []),
        ({}, {"judged_by": {"temperature": None}}, ["the judge's temperature is not 0"]),
        ({}, {"model": {"temperature": 1}}, ["the reader's temperature is not 0"]),
        (
            {},
            {"model": {"extra_body": {"top_p": 0.5, "stop": "."}}},
            ["the reader's extra_body sets stop, top_p"],
        ),
        ({}, {"judged_by": {"extra_body": {"logit_bias": {}}}}, ["the judge's extra_body sets logit_bias"]),
        ({}, {"model": {"extra_body": {"service_tier": "flex"}}}, []),
        ({}, {"system": "recompute"}, []),
        ({}, {"system": "recompute", "window": 900}, ["the history was cut to the window"]),
        ({}, {"system": "none"}, ["the reader saw no history"]),
        ({}, {"system": "retrieval"}, ["notes were added to the prompt (1 of 2 questions)"]),
    ],
)
def test_the_label_says_what_differs(run, options, changes, setup, deviations):
    found = run(options(**changes), lambda _: "3", **setup).label
    assert (found["deviations"], found["comparable"]) == (deviations, not deviations)


def test_a_reader_that_was_given_room_to_reason_is_not_comparable(run, options):
    def read(_):
        return next(replies, "3")

    replies = iter([completion("", "length", reasoning_content="Hm")])
    found = run(options(), read, model={"reasoning_tokens": 50, "concurrency": 1})
    assert [body["max_tokens"] for body in found.read] == [800, 850, 850]
    assert found.label["deviations"] == ["max_tokens was raised by reasoning_tokens"]


@pytest.mark.parametrize(
    ("finish", "deviations"),
    [("stop", []), ("length", ["replies were cut early, since the server refused max_tokens"])],
)
def test_a_limit_that_the_server_lowered_counts_where_it_cut(run, options, finish, deviations):
    refused = set()

    def read(prompt):
        if prompt in refused:
            return completion("3", finish)
        refused.add(prompt)
        return error(400, "max_tokens is too large")

    found = run(options(), read)
    assert {body["max_tokens"] for body in found.read} == {800, 400}
    assert found.label["deviations"] == deviations


def test_other_data_or_an_edited_prompt_is_not_comparable(run, options, tmp_path):
    write(tmp_path / "data", longmemeval())
    script = tmp_path / "clone/src/evaluation/evaluate_qa.py"
    script.write_text(script.read_text().replace("same|", "be kind|"))
    assert run(options(), lambda _: "3").label["deviations"] == [
        "the data is not one of LongMemEval's published files",
        "the checkout's prompts are not a known version of xiaowu0162/LongMemEval",
    ]


def test_a_question_without_a_verdict_is_not_wrong_and_ends_the_claim(run, options):
    found = run(options(), lambda _: "3", lambda prompt: error(500) if "cars" in prompt else "yes")
    assert (found.scores["accuracy", "plain"], found.samples["q2_abs"].status) == (1, "failed")
    assert found.label["deviations"] == ["1 of 2 questions have no score"]


def test_a_failed_job_ends_the_claim(run, options, tmp_path):
    failed = stored.job("dense", status="failed", track="answers", pooled=True)
    results = stored.results(tmp_path, *run(options(), lambda _: "3").jobs, failed)
    assert results.comparability["deviations"].to_list() == [["1 of 2 jobs have no result"]]


def test_a_window_keeps_the_opening_the_end_of_the_history_and_the_notes(run, options):
    found = run(options(), lambda _: "3", system="retrieval", window=920)
    prompt = next(text for body in found.read if ENDING in (text := body["messages"][0]["content"]))
    notes = found.samples["q1"].notes
    tail = prompt.removeprefix("Chats:").removesuffix(f"{notes}{ENDING}Think:")
    assert "bike" in notes
    assert HISTORY.endswith(tail)
    assert 0 < len(tail) < len(HISTORY)
    assert found.meter.keys_attended == 920


def plan(model_folder, benchmark):
    suite = {"model": str(model_folder), "budget": "medium", "systems": ["dense", "retrieval"]}
    return make_plan(load_suite(suite | {"benchmarks": [benchmark]}))


def test_the_users_system_prompt_is_not_sent_under_an_official_protocol(model_folder, options):
    suite = {
        "model": str(model_folder),
        "budget": "medium",
        "systems": ["dense"],
        "system_prompt": "Be brief.",
    }
    own = options(protocol="own", checkout=None)
    jobs = make_plan(load_suite(suite | {"benchmarks": [options(), own]})).jobs
    assert {("official" in job.info.variant, job.system_prompt) for job in jobs} == {
        (True, ""),
        (False, "Be brief."),
    }


def test_an_edited_prompt_reuses_no_result_and_the_retrieval_tracks_still_run(
    model_folder, options, tmp_path
):
    def keys():
        jobs = plan(model_folder, options(tracks=["answers", "turn_retrieval"])).jobs
        return {job.info.track: job.info.job_key for job in jobs if job.info.system == "retrieval"}

    before, script = keys(), tmp_path / "clone/src/generation/run_generation.py"
    script.write_text(script.read_text().replace("Think:", "Ponder:"))
    assert {track for track, key in keys().items() if key != before[track]} == {"answers"}
    assert before.keys() == {"answers", "turn_retrieval"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"checkout": None}, "needs checkout"),
        ({"checkout": "nowhere"}, "no folder nowhere; clone github.com/xiaowu0162/LongMemEval"),
        ({"checkout": str(Path(__file__).parent)}, "has no src/generation/run_generation.py"),
        ({"protocol": "own"}, "checkout is for the official protocol"),
        ({"data": None}, "needs a LongMemEval or LoCoMo file"),
        ({"distances": [1]}, "distances is no part of the official protocol"),
    ],
)
def test_bad_options_are_refused(model_folder, options, changes, message):
    with pytest.raises(InputError, match=message):
        plan(model_folder, options(**changes))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("clone/src/evaluation/evaluate_qa.py", "def ", "def (", "cannot be read as Python"),
        ("clone/src/evaluation/evaluate_qa.py", "newest|{}", "newest", "lacks a text for template with 3"),
        ("clone/src/evaluation/evaluate_qa.py", "newest|{}", "{0.__class__}", "lacks a text for template"),
        ("data", "knowledge-update", "mine", 'record 1: question_type: no official .* "mine"'),
        ("data", "2023/05/02 (Tue)", "2 May 2023", r"haystack_dates\[1\]: .* sorts dates as text"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(model_folder, options, tmp_path, name, old, new, message):
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        plan(model_folder, options())


def test_the_users_own_format_has_no_official_protocol(model_folder, options, tmp_path):
    write(tmp_path / "data", conversations())
    with pytest.raises(InputError, match="holds conversations"):
        plan(model_folder, options())
