"""The conditions that a keyword match does not solve, against readers that work from the text alone."""

import re
from collections import defaultdict
from itertools import pairwise

import pytest
from bm25s.stopwords import STOPWORDS_EN_PLUS

from memhorizon.analysis.summary import result_groups
from memhorizon.core.budget import Budget
from memhorizon.core.errors import InputError
from memhorizon.tasks.benchmarks.threeh.templates import built_in_templates
from tests import stored, tiny
from tests.scripted import UNIT, ScriptedReader, episodes_of, play, shards

CONDITIONS = ("paraphrase", "implicit", "multi_hop", "aggregate", "load")
HELD_OUT = built_in_templates("held_out")
every_condition = pytest.mark.parametrize("condition", CONDITIONS)
both_sets = pytest.mark.parametrize("wordings", ["held_out", "development"])


def pattern(wording):
    escaped = re.escape(wording).replace(r"\{key\}", "(?P<key>.+)").replace(r"\{value\}", "(?P<value>.+)")
    return re.compile(escaped)


def stated(history, wording):
    """Returns the keys and values of the lines in this wording, oldest first."""
    found = (pattern(wording).fullmatch(line.strip()) for line in history)
    return [(each["key"], each["value"]) for each in found if each]


def solver(condition):
    def solve(history, prompt):
        templates = HELD_OUT["access" if condition == "load" else condition]
        asked = [(each, pattern(each.question).fullmatch(prompt.text)) for each in templates]
        template, key = min(((each, m["key"]) for each, m in asked if m), key=lambda pair: len(pair[1]))
        for link in template.links:
            (key,) = [value for each, value in stated(history, link) if each == key]
        implies = template.table or {}
        values = [value for each, value in stated(history, template.fact) if implies.get(each, each) == key]
        if template.kind == "count":
            return " " + ["two", "three", "four"][len(values) - 2]
        assert len(values) == (3 if template.kind else 1)
        return " " + values[-1 if template.kind == "latest" else 0]

    return ScriptedReader(solve)


def played(condition, reader=None, system="sinks", **options):
    options = (
        {"samples": 24, "distances": (2, 4)} | ({"loads": (1, 8)} if condition == "load" else {}) | options
    )
    found = shards(tracks=("access",), conditions=(condition,), wordings="held_out", **options)
    return play(episodes_of(found), system, reader := reader or ScriptedReader(), Budget(UNIT, 96))[0], reader


@every_condition
@pytest.mark.parametrize("streams", ["packed", "strict"])
def test_a_reader_that_works_from_the_text_is_always_right(condition, streams):
    samples, _ = played(condition, solver(condition), streams=streams)
    assert len({sample.sample_id for sample in samples}) == len(samples) == 48
    assert all(sample.correct for sample in samples)


@every_condition
def test_the_evidence_alone_gives_the_answer(condition):
    for sample in played(condition)[0]:
        prompt = type("Prompt", (), {"text": sample.question})
        assert solver(condition).choose(sample.evidence.splitlines(), prompt).strip() == sample.expected


@pytest.mark.parametrize("condition", ["multi_hop", "aggregate", "load", "implicit"])
def test_twins_read_alike_after_the_fact_at_the_distance(condition):
    """So no reader that has lost that fact gets both right, whatever it sees of the others."""
    samples, reader = played(condition, streams="strict")
    asked = [entry for session in reader.sessions for entry in session.asked]
    for at in range(0, len(samples), 2):
        (first, second), ((one, prompt), (other, _)) = samples[at : at + 2], asked[at : at + 2]
        assert first.expected != second.expected and first.options == second.options
        last = max(n for n, pair in enumerate(zip(one, other, strict=True)) if pair[0] != pair[1])
        tokens = sum(len(tiny.tokenizer().encode(text)) for text in [*one[last:], prompt.text])
        assert tokens == first.true_distance == second.true_distance
        assert first.distance_tokens - 48 <= tokens <= first.distance_tokens


@pytest.mark.parametrize(
    ("condition", "end"),
    [("implicit", 0), ("implicit", -1), ("multi_hop", 0), ("multi_hop", -1), ("load", -1)],
)
def test_the_first_or_last_option_that_a_statement_mentions_is_no_shortcut(condition, end):
    def choose(history, prompt):
        lines = [line for line in history if any(stated([line], each.fact) for each in HELD_OUT[group])]
        words = [f" {word}" for word in re.findall(r"\w+", "".join(lines)) if f" {word}" in prompt.options]
        return words[end]

    group, options = ("access", {"loads": (4, 8)}) if condition == "load" else (condition, {})
    samples, _ = played(condition, ScriptedReader(choose), **options)
    both = [one.correct and other.correct for one, other in zip(samples[::2], samples[1::2], strict=True)]
    assert not any(both)


def test_no_value_after_the_article_a_starts_with_a_vowel():
    samples, _ = played("paraphrase", samples=96, distances=(2,))
    assert not any(re.search(r" a [aeiou]\w*\.", sample.evidence) for sample in samples)


def test_the_hops_lie_far_apart():
    samples, reader = played("multi_hop", distances=(8,))
    for sample, session in zip(samples, reader.sessions, strict=True):
        ((history, _),) = session.asked
        places = [history.index(line) for line in sample.evidence.splitlines(keepends=True)]
        gaps = [len(tiny.tokenizer().encode("".join(history[a:b]))) for a, b in pairwise(places)]
        assert len(gaps) == {"2 hops": 2, "3 hops": 4}[sample.kind] and min(gaps) > UNIT


@pytest.mark.parametrize("streams", ["packed", "strict"])
def test_a_name_alone_does_not_single_out_a_paraphrased_fact(streams):
    samples, reader = played("paraphrase", streams=streams, distances=(4,))
    for sample, (history, _) in zip(samples, (e for s in reader.sessions for e in s.asked), strict=True):
        template = next(each for each in HELD_OUT["paraphrase"] if each.name == sample.template)
        name = pattern(template.question).fullmatch(sample.question)["key"]
        facts = [key for each in HELD_OUT["paraphrase"] for key, _ in stated(history, each.fact)]
        assert facts.count(name) == 6


def test_a_load_is_the_number_of_other_facts_in_the_stream():
    samples, reader = played("load")
    for sample, session in zip(samples, reader.sessions, strict=True):
        keys = [key for each in HELD_OUT["access"] for key, _ in stated(session.asked[0][0], each.fact)]
        assert sample.condition == f"load {len(set(keys)) - 1}" and sample.distance == 4


def test_a_load_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match=r"loads: 64 is too many: .* the 65 facts of load 64"):
        played("load", loads=(64,))


def test_a_memory_of_the_newest_five_facts_has_a_capacity_of_four(tmp_path):
    def choose(history, prompt):
        facts = [line for line in history if any(stated([line], each.fact) for each in HELD_OUT["access"])]
        kept = [line for line in facts[-5:] if line.startswith(prompt.text)]
        return next((each for each in prompt.options if kept and kept[0].endswith(f"{each}.\n")), "")

    samples, _ = played("load", ScriptedReader(choose), loads=(1, 4, 5, 8))
    results = stored.results(tmp_path, stored.job("sinks", samples, condition="load"))
    assert results.capacities.select("capacity", "status").rows() == [(4, "measured")]
    assert results.horizons.is_empty()
    samples, _ = played("load", ScriptedReader(choose), loads=(5, 8))
    (group,) = result_groups(stored.results(tmp_path, stored.job("sinks", samples, condition="load")))
    assert next(group.condition_tables()).rows[0][1].startswith("< 5 facts")


def test_a_failure_is_traced_to_the_hop_that_was_not_retrieved():
    """The question names the first link's person, and no one of the later hops."""
    samples, _ = played("multi_hop", system={"retrieval": {"k": 1}}, distances=(8,))
    assert {(sample.evidence_stage, sample.retrieved) for sample in samples} == {("not_retrieved", False)}


def stems(wording):
    words = re.findall(r"[a-z]+", re.sub(r"\{\w+\}", "", wording.lower()))
    return {word[:4] for word in words if word not in STOPWORDS_EN_PLUS}


@both_sets
@pytest.mark.parametrize("group", ["paraphrase", "implicit"])
def test_a_question_shares_no_content_word_with_its_fact(wordings, group):
    for each in built_in_templates(wordings)[group]:
        for cue, implied in (each.table or {"": ""}).items():
            assert not stems(f"{each.fact} {cue}") & stems(f"{each.question} {implied}"), each.name


def test_no_held_out_wording_is_also_one_for_development():
    held_out, development = (
        {each.fact for group in built_in_templates(name).values() for each in group}
        for name in ("held_out", "development")
    )
    assert not held_out & development


def test_utility_has_every_kind_in_six_domains():
    kinds = defaultdict(set)
    for sample in play(
        episodes_of(shards(tracks=("utility",), wordings="held_out", samples=48, distances=(1,)))
    )[0]:
        kinds[sample.template.partition("/")[0]].add(sample.kind)
        assert not {option.lower() for option in sample.options} & set(
            re.findall(r"\w+", sample.evidence.lower())
        )
    assert [len(each) for each in kinds.values()] == [4] * 6
