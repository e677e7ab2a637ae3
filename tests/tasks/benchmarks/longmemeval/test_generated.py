import re
from collections import Counter

import pytest

from memhorizon.core.budget import Budget
from memhorizon.core.errors import InputError
from memhorizon.core.text.transcript import MONTHS
from memhorizon.tasks.benchmarks.longmemeval.benchmark import LongMemEval
from memhorizon.tasks.benchmarks.longmemeval.generated import load_wordings
from memhorizon.tasks.scoring.offline import OfflineScorer
from tests import tiny
from tests.scripted import ScriptedReader, episodes_of, play, scored, shards_of


def pattern(template, **known):
    """A wording as a regular expression, with a group for each slot that is not known."""
    return re.sub(r"\\\{(\w+)\\\}", lambda m: known.get(m[1], rf"(?P<{m[1]}>\w+)"), re.escape(template))


def solve(events, prompt, wordings, condition):
    """Answers from the history alone, by reading the wordings backwards."""

    def said(template, key):
        wording = pattern(template.rstrip("."), key=key) + r"\b"
        return [(found, event) for event in events if (found := re.search(wording, event.text))]

    for group in ("topics", "month", "order"):
        for topic in wordings[group]:
            for part, (question, _) in topic[condition].items():
                if not (asked := re.fullmatch(pattern(f"user: {question}\n"), prompt.text)):
                    continue
                key = asked["key"]
                if group == "order":
                    return said(topic["say"], f"(?P<who>{key}|{asked['other']})")[0][0]["who"]
                if group == "month":
                    ((_, event),) = said(topic["say"], key)
                    return MONTHS[event.time.month - 1]
                for link, _ in said(topic["same"], key):
                    key = link["other"]
                values = [
                    m["value"] for m, _ in said(topic["say"], key) if m["value"] in topic["values"].split()
                ]
                return values[0 if part == "first" else -1] if values else "I don't know"
    raise AssertionError(prompt.text)


@pytest.mark.parametrize(
    ("seed", "wordings", "condition"),
    [(1000, "held_out", "plain"), (1001, "held_out", "paraphrase"), (1002, "development", "paraphrase")],
)
def test_every_answer_follows_from_the_history_and_twins_differ(seed, wordings, condition):
    known = load_wordings(wordings), condition
    reader = ScriptedReader(lambda _, prompt: solve(reader.sessions[-1].events, prompt, *known))
    options = {"wordings": wordings, "conditions": (condition,)}
    found = shards_of(LongMemEval(samples=80, distances=(1, 4), distractors=4, **options), seed)
    samples, _ = play(episodes_of(found), "dense", reader)
    assert {sample.condition for sample in samples} == {condition}
    assert all(sample.correct for sample in samples)
    kinds = ("extraction", "reasoning", "time", "update", "update_first", "abstention")
    assert Counter(sample.kind for sample in samples) == dict.fromkeys(kinds, 32)
    assert len({sample.sample_id for sample in samples}) == len(samples)
    assert len(reader.sessions) == 4
    twins = {}
    for sample in samples:
        twins.setdefault((sample.cluster, sample.kind, sample.distance), []).append(sample)
    assert all(
        (a.question, a.options) == (b.question, b.options) and a.expected != b.expected
        for a, b in twins.values()
    )


def test_a_reader_without_the_history_is_at_chance_and_never_gets_both_twins(tmp_path):
    results = scored(tmp_path, shards_of(LongMemEval(samples=400, distances=(1,))), "none")
    rows = {
        row["metric"]: row
        for row in results.scores.filter(condition="plain", distance=1).iter_rows(named=True)
    }
    assert rows["accuracy"]["value"] == pytest.approx(rows["accuracy"]["chance"], abs=0.05)
    assert rows["twin_accuracy"]["value"] == 0


def test_the_evidence_is_in_the_window_at_1w_and_out_of_it_at_4w():
    samples, _ = play(
        episodes_of(shards_of(LongMemEval(samples=40, distances=(1, 4)))), "sinks", budget=Budget(256)
    )
    stages = {(sample.distance, sample.evidence_stage) for sample in samples if not sample.abstain}
    assert stages == {(1, "shown"), (4, "not_stored")}


def test_free_answers_are_scored_offline_and_the_old_value_is_stale():
    found = shards_of(LongMemEval(samples=2, abilities=("update",), answers="free", distances=(1,)))
    now, first = found[0].histories[0].questions
    samples, _ = play(
        [next(episodes_of(found))], reader=ScriptedReader(lambda *_: f"I believe {first.answer}.")
    )
    assert {s.kind: (s.correct, s.stale, s.scorer) for s in samples} == {
        "update": (False, True, OfflineScorer.name),
        "update_first": (True, None, OfflineScorer.name),
    }
    assert now.stale == first.answer


def test_a_real_reader_keeps_to_the_window():
    found = shards_of(LongMemEval(samples=10, answers="free", distances=(1, 2)))
    samples, meter = play(episodes_of(found), "retrieval", tiny.reader(), Budget(256, 64))
    assert {sample.status for sample in samples} == {"scored"}
    assert (meter.keys_attended, meter.fixed_tokens > 15) == (256, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"distances": (0.1,)},
            "distances: 0.1 is 26 tokens, but the evidence, the question and its answer take",
        ),
        ({"limit": 5}, "limit is for a file"),
        ({"data": "x", "samples": 5}, "samples is for generated histories"),
        ({"tracks": ("turn_retrieval",)}, "the retrieval tracks need a LongMemEval file"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        shards_of(LongMemEval(**options))


def test_no_other_messages_date_tells_the_month_that_is_asked_for():
    gaps = {-1: Counter(), 1: Counter()}
    for shard in shards_of(LongMemEval(samples=800, abilities=("time",), distances=(1,))):
        history = shard.histories[0]
        for ((number, _),) in (q.evidence for q in history.questions if q.template.startswith("month")):
            own = history.conversations[number]
            assert len(own.messages) == 2
            for step, found in gaps.items():
                found[(own.time.month - history.conversations[number + step].time.month) % 12] += 1
    assert all(len(found) == 12 and max(found.values()) < 0.2 * found.total() for found in gaps.values())
