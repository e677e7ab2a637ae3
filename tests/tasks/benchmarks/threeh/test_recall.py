import re
import zlib
from collections import Counter, defaultdict
from statistics import fmean

import pytest
from scipy.stats import chisquare

from memhorizon.core.budget import Budget
from memhorizon.core.errors import InputError
from memhorizon.tasks.benchmarks.threeh.templates import built_in_templates, vocabulary
from tests import tiny
from tests.scripted import UNIT, ScriptedReader, episodes_of, play, shards

CASES = [("access", name) for name in ("plain", "similar", "overwritten", "position", "absent")]
CASES += [("utility", "plain")]
every_case = pytest.mark.parametrize(("track", "condition"), CASES)
both_forms = pytest.mark.parametrize("streams", ["packed", "strict"])


def count(*texts):
    return sum(len(tiny.tokenizer().encode(text)) for text in texts)


def played(track="access", condition="plain", *, reader=None, system="sinks", **options):
    reader = reader or ScriptedReader()
    options = {"samples": 16, "distances": (0.25, 1, 4)} | options
    found = shards(tracks=(track,), conditions=(condition,), **options)
    return play(episodes_of(found), system, reader)[0], reader


def solve(history, prompt):
    """Works the answer out from the text alone: the last line about the question's key decides."""
    names = "|".join(vocabulary().names)
    key = re.search(rf"\b({names})\b( ({'|'.join(vocabulary().surnames)})\b)?", prompt.text)[0]
    about = [line for line in history if re.search(rf"\b{key}\b", line)]
    if not about:
        return " unknown"
    words = re.findall(r"\w+", about[-1])
    tables = [template.table for template in built_in_templates("development")["utility"]]
    implied = {table[word] for table in tables for word in words if word in table}
    (option,) = [option for option in prompt.options if option.strip() in implied | {words[-1]}]
    return option


@every_case
@both_forms
def test_a_reader_that_works_from_the_text_is_always_right(track, condition, streams):
    samples, _ = played(track, condition, reader=ScriptedReader(solve), streams=streams)
    assert all(sample.correct for sample in samples)
    assert set(Counter((sample.condition, sample.distance) for sample in samples).values()) == {16}
    assert len({sample.sample_id for sample in samples}) == len(samples) == 48


@every_case
@both_forms
def test_no_answer_that_ignores_the_fact_gets_both_twins_right(track, condition, streams):
    pairs = defaultdict(list)
    for sample in played(track, condition, streams=streams)[0]:
        pairs[sample.cluster, sample.distance].append(sample)
    for first, second in pairs.values():
        assert (first.question, first.options) == (second.question, second.options)
        assert (first.position, first.true_distance) == (second.position, second.true_distance)
        assert first.expected != second.expected


@every_case
def test_strict_twins_differ_in_one_line_of_equal_length(track, condition):
    sessions = played(track, condition, streams="strict", samples=6)[1].sessions
    for first, second in zip(sessions[::2], sessions[1::2], strict=True):
        lines = zip(first.events, second.events, strict=True)
        ((one, other),) = [(a.text, b.text) for a, b in lines if a.text != b.text]
        assert count(one) == count(other)
        assert sum(a != b for a, b in zip(one.split(), other.split(), strict=True)) == 1


@pytest.mark.parametrize("unit", [100, 128, 256])
@pytest.mark.parametrize("track", ["access", "utility"])
def test_the_true_distance_is_counted_right_and_lies_just_inside_the_grid_point(track, unit):
    samples, reader = played(track, unit=unit, distances=(0.5, 1, 4))
    asked = [entry for session in reader.sessions for entry in session.asked]
    for sample, (history, prompt) in zip(samples, asked, strict=True):
        start = history.index(sample.evidence.splitlines(keepends=True)[-1])
        assert sample.true_distance == count(*history[start:], prompt.text)
        assert sample.position == count(*history[:start]) >= unit  # far from the sinks
        assert sample.distance_tokens - 24 <= sample.true_distance <= sample.distance_tokens - 4


def test_position_asks_at_the_end_of_streams_of_one_length():
    samples, reader = played(condition="position", distances=(8,))
    assert {session.length for session in reader.sessions} == {9 * UNIT}
    zones = {"start": (1, 2), "middle": (4.5, 5.5), "end": (8, 9)}
    for sample in samples:
        assert zones[sample.condition][0] <= sample.position / UNIT <= zones[sample.condition][1]


def test_the_right_option_has_no_favourite_place():
    for track, options in (("access", 4), ("utility", 3)):
        samples, _ = played(track, samples=400, distances=(0.5,))
        places = Counter(sample.options.index(sample.expected) for sample in samples)
        assert len(places) == options
        assert chisquare(list(places.values())).pvalue > 0.01


def test_utility_covers_every_kind_and_never_states_an_option():
    samples, _ = played("utility")
    assert {sample.kind for sample in samples} == {"instruction", "contradiction", "plan", "decision"}
    for sample in samples:
        assert not set(sample.options) & set(re.findall(r"\w+", sample.evidence))
    assert {sample.kind for sample in played("utility", kinds=("plan",))[0]} == {"plan"}


def test_filler_is_never_repeated_within_a_stream():
    session = played(samples=2, spacing=0.5, distances=(16,))[1].sessions[0]
    lines = [event.text for event in session.events if len(event.text) > 70]
    assert len(lines) > 20
    assert len(set(lines)) == len(lines)


def test_the_seed_decides_the_streams():
    options = {"tracks": ("access",), "samples": 4}
    assert shards(1000, **options) == shards(1000, **options) != shards(1001, **options)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_recomputes_strict_twins_are_equal_beyond_the_window(family):
    found = shards(tracks=("access",), samples=4, distances=(1, 1.25, 2), streams="strict")
    scores = defaultdict(list)
    for sample in play(episodes_of(found), "recompute", tiny.reader(family), Budget(UNIT))[0]:
        scores[sample.distance, sample.cluster].append(sample.option_scores)
    assert len(scores) == 6
    for (distance, _), (first, second) in scores.items():
        # This model's own sliding window ends before 1W.
        assert (first == second) == (distance > 1 or family == "mistral-sliding")


def test_a_distance_too_short_for_a_fact_and_its_question_is_refused():
    with pytest.raises(InputError, match=r"0\.05 is 6 tokens, but a fact and its question take"):
        shards(tracks=("access",), distances=(0.05,))


def test_a_guessers_luck_is_not_shared_between_distances():
    """With shared facts, the six points of a reader that ignores them were one point, six times over."""
    guesser = ScriptedReader(lambda history, prompt: min(prompt.options))
    samples, _ = played(reader=guesser, samples=96, distances=(0.25, 0.5, 0.75, 1, 1.5, 2))
    assert len({(sample.question, sample.options) for sample in samples}) == 6 * 48
    assert len({sample.cluster for sample in samples}) == 6 * 48
    assert fmean(sample.correct for sample in samples) == pytest.approx(0.25, abs=0.03)


def limited_memory(capacity, rank):
    """A reader that keeps the `capacity` statements of the highest `rank(position, line)`, or else fails."""

    def choose(history, prompt):
        lines = [
            (n, line) for n, line in enumerate(history) if re.search("secret word|password|code name", line)
        ]
        kept = sorted(lines, key=lambda each: rank(*each))[-capacity:]
        about = [line for _, line in kept if line.startswith(f"{prompt.text} ")]
        return next((option for option in prompt.options if about and about[0].endswith(f"{option}.\n")), "")

    return ScriptedReader(choose)


def recall_by_distance(reader, **options):
    samples, _ = played(reader=reader, distances=(0.25, 1, 2, 4), **options)
    return {d: fmean(s.correct for s in samples if s.distance == d) for d in (0.25, 1, 2, 4)}


@both_forms
def test_a_memory_of_the_newest_eight_facts_recalls_to_two_windows(streams):
    found = recall_by_distance(limited_memory(8, lambda position, line: position), streams=streams)
    assert found == {0.25: 1, 1: 1, 2: 1, 4: 0}


@pytest.mark.parametrize("samples", [96, 200])
def test_packing_does_not_crowd_a_memory_that_keeps_old_facts(samples):
    """It keeps 12 facts by a fixed random priority. A strict stream holds 3 older ones, and 4 a unit."""
    reader = limited_memory(12, lambda position, line: zlib.crc32(line.rsplit(maxsplit=1)[0].encode()))
    found = recall_by_distance(reader, samples=samples)
    strict = {distance: min(1, 12 / (3 + 4 * distance)) for distance in found}
    assert found == pytest.approx(strict, abs=0.18)
    assert [distance for distance in found if found[distance] >= 0.75] == [0.25, 1, 2]


def test_the_first_shard_on_which_latency_is_timed_holds_the_longest_streams():
    first, *rest = shards(tracks=("access",), samples=24)
    assert {ask.distance for stream in first.streams for ask in stream.asks} == {8}
    assert first.work.histories == 2 * len(first.streams) and rest


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"spacing": 1e-6, "distances": (100_000,)}, "statements, and the limit is 1,000,000; raise spacing"),
        ({"samples": 100_000, "streams": "strict"}, "statements, and the limit is 1,000,000"),
        ({"length": 500_000, "passages": 1000}, "tokens, and the limit is 1,000,000,000"),
    ],
)
def test_streams_too_large_to_plan_are_refused_before_any_is_built(options, limit):
    with pytest.raises(InputError, match=limit):
        shards(**options)


def test_a_distance_of_ten_million_tokens_needs_only_a_text_that_long():
    with pytest.raises(InputError, match="too few for the access stream of 10,000,000"):
        shards(unit=250, distances=(1, 40_000))
