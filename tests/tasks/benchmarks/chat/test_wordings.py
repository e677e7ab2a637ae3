"""What holds for every built-in wording of the generated conversations and tool tasks."""

import re
from collections import Counter

import pytest

from memhorizon.tasks.benchmarks.longmemeval.benchmark import LongMemEval
from memhorizon.tasks.benchmarks.longmemeval.generated import load_wordings
from memhorizon.tasks.benchmarks.toolargs.benchmark import ToolArgs
from memhorizon.tasks.benchmarks.toolargs.toolbox import BUILT_IN, read_toolbox
from memhorizon.tasks.scoring.normalize import terms
from tests.scripted import episodes_of, play, shards_of

each_set = pytest.mark.parametrize("wordings", ["held_out", "development"])


def bare(*texts):
    return re.sub(r"\{\w+\}", " ", " ".join(texts))


def words(*texts):
    return set(re.findall(r"\w+", bare(*texts).lower()))


def arguments(template):
    return [*template.stated.values(), *template.defaulted.values()]


@each_set
def test_a_paraphrase_shares_no_content_word_with_its_evidence_and_a_plain_question_does(wordings):
    found, cases = load_wordings(wordings), []
    for topic in (*found["topics"], *found["month"], *found["order"]):
        stated = topic["say"], topic.get("same", ""), topic.get("values", ""), *found["changes"]
        cases += [(stated, asked, topic["plain"][part]) for part, asked in topic["paraphrase"].items()]
    for template in read_toolbox(BUILT_IN[wordings]):
        stated = [text for each in arguments(template) for text in (each.say, each.change or "", *each.table)]
        cases.append((stated, [template.requests["paraphrase"]], [template.requests["plain"]]))
    shared = {asked[0]: terms(bare(*stated)) & terms(bare(*asked)) for stated, asked, _ in cases}
    assert {question: stems for question, stems in shared.items() if stems} == {}
    if wordings == "held_out":
        assert [plain for stated, _, plain in cases if not terms(bare(*stated)) & terms(bare(*plain))] == []


@each_set
def test_no_word_of_a_question_is_in_the_newer_statement_alone(wordings):
    found, cases = load_wordings(wordings), []
    for topic in found["topics"]:
        asked = [text for each in ("plain", "paraphrase") for pair in topic[each].values() for text in pair]
        cases += [(topic["say"], change, asked) for change in found["changes"]]
    for template in read_toolbox(BUILT_IN[wordings]):
        cases += [(a.say, a.change, template.requests.values()) for a in arguments(template) if a.change]
    for split in (words, lambda *texts: terms(bare(*texts))):
        assert [new for old, new, asked in cases if (split(new) - split(old)) & split(*asked)] == []


def test_the_held_out_wordings_span_six_domains_and_share_none_with_the_others():
    def statements(wordings):
        found = load_wordings(wordings)
        own = [topic["say"] for group in ("topics", "month", "order") for topic in found[group]]
        return {*own, *(each.say for tool in read_toolbox(BUILT_IN[wordings]) for each in arguments(tool))}

    assert statements("held_out").isdisjoint(statements("development"))
    domains = Counter(topic["name"].partition("/")[0] for topic in load_wordings("held_out")["topics"])
    assert list(domains.values()) == [4] * 6


@pytest.mark.parametrize("benchmark", [LongMemEval, ToolArgs])
def test_keyword_search_misses_paraphrases_that_it_finds_in_plain_words(benchmark):
    found = shards_of(benchmark(samples=40, distances=(4,), conditions=("plain", "paraphrase")))
    samples, _ = play(episodes_of(found), {"retrieval": {"k": 2}})
    assert len({sample.sample_id for sample in samples}) == len(samples)
    hits = {
        shard.condition: [
            s.retrieved for s in samples if s.condition == shard.condition and s.retrieved is not None
        ]
        for shard in found
    }
    plain, paraphrase = (sum(hits[name]) / len(hits[name]) for name in ("plain", "paraphrase"))
    assert paraphrase < 0.5 < plain


@each_set
def test_no_question_states_one_of_its_answers(wordings):
    repairs = Counter()
    read_toolbox(BUILT_IN[wordings], repairs)
    assert repairs == {}
    for topic in load_wordings(wordings)["topics"]:
        asked = [text for each in ("plain", "paraphrase") for pair in topic[each].values() for text in pair]
        assert words(*asked).isdisjoint(words(topic["values"])), topic["name"]
