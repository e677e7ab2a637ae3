import json
import re
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest
import yaml

from memhorizon.backends.stores.common.ranking import bm25_tokenize
from memhorizon.core.benchmark import BenchmarkSetup
from memhorizon.core.budget import Budget
from memhorizon.core.errors import InputError
from memhorizon.tasks.benchmarks.logs.benchmark import OwnLogs
from memhorizon.tasks.benchmarks.logs.templates import built_in_templates
from tests import tiny
from tests.own_logs import MARK, conversations, write_csv
from tests.scripted import ScriptedReader, episodes_of, play, scored, shards_of

UNIT = 128
BUDGET = Budget(UNIT, 48)


@pytest.fixture
def plan(tmp_path):
    def shards(chats=None, **options):
        path = write_csv(tmp_path / "chats.csv", chats or conversations())
        return shards_of(OwnLogs(path, **{"samples": 8, "distances": (1, 2, 4)} | options), unit=UNIT)

    return shards


def count(text):
    return len(tiny.tokenizer().encode(text))


def understands(lines, prompt):
    """Believes the last line that names an option."""
    for line in reversed([*lines, *prompt.notes]):
        for option in prompt.options:
            if re.search(rf" {option.split()[-1]}\b", line) and MARK not in line:
                return (
                    " I don't know"
                    if re.search("wrong|forget|take back|false|not rely|no longer", line)
                    else option
                )
    return prompt.options[0]


def remembering(tokens):
    def choose(history, prompt):
        lines, room = [], tokens
        for line in reversed(history):
            if (room := room - count(f"user: {line}\n")) < 0:
                break
            lines.insert(0, line)
        return understands(lines, prompt)

    return ScriptedReader(choose)


def planted(shard):
    messages = (m for history in shard.histories for each in history.conversations for m in each.messages)
    return [message.text for message in messages if MARK not in message.text.lower()]


def test_a_reader_that_forgets_after_two_units_has_that_horizon(plan, tmp_path):
    readers = {"sinks": remembering(2 * UNIT), "oracle": remembering(0), "none": remembering(0)}
    results = scored(tmp_path, plan(conditions=("plain", "update"), samples=24), *readers, reader=readers)
    twins = results.horizons.filter(metric="twin_accuracy")
    expected = {"sinks": 2, "oracle": 4, "none": 0}
    assert set(twins.select("system", "condition", "horizon").rows()) == {
        (system, condition, horizon)
        for system, horizon in expected.items()
        for condition in ("plain", "update")
    }


def test_the_gold_follows_from_the_history_and_from_the_oracles_evidence(plan):
    shards = plan()
    for system, reader in (("sinks", ScriptedReader(understands)), ("oracle", remembering(0))):
        samples, _ = play(episodes_of(shards), system, reader, BUDGET)
        assert all(sample.correct for sample in samples)
        assert set(Counter((s.condition, s.distance) for s in samples).values()) == {8}
        assert len({sample.sample_id for sample in samples}) == 3 * 3 * 8
    assert {sample.evidence_stage for sample in samples} == {"shown"}


def test_twins_get_one_question_and_have_different_answers(plan):
    samples, _ = play(episodes_of(plan()), "sinks", budget=BUDGET)
    pairs = {}
    for sample in samples:
        pairs.setdefault((sample.cluster, sample.distance), []).append(sample)
    for first, second in pairs.values():
        assert (first.question, first.options) == (second.question, second.options)
        assert first.expected != second.expected


def test_a_reader_that_misses_the_later_statement_is_stale(plan):
    reader = ScriptedReader(lambda history, prompt: understands(history[::-1], prompt))
    samples, _ = play(episodes_of(plan(conditions=("update", "withdrawal"))), "sinks", reader, BUDGET)
    for condition, share in (("update", 1), ("withdrawal", 0.5)):
        own = [sample for sample in samples if sample.condition == condition]
        assert fmean(bool(s.stale) for s in own) == fmean(not s.correct for s in own) == share


@pytest.mark.parametrize("reply_words", [5, 900])
def test_distances_hold_and_are_filled_with_the_logs_own_words(plan, reply_words):
    chats = conversations(reply_words=reply_words)
    reader, shards = ScriptedReader(), plan(chats, conditions=("update",))
    samples, _ = play(episodes_of(shards), "sinks", reader, BUDGET)
    asked = [(session.events[: len(seen)], p) for session in reader.sessions for seen, p in session.asked]
    ours, wholes = set(planted(shards[0])), [" ".join(text for _, text in chat) for chat in chats]
    for sample, (events, prompt) in zip(samples, asked, strict=True):
        texts = [event.text for event in events]
        start = texts.index(sample.evidence.splitlines()[-1].removeprefix("user: "))
        lines = [count(f"{event.role}: {event.text}\n") for event in events]
        distance = sum(lines[start:]) + sum(prompt.lengths(tiny.tokenizer()))
        assert (sample.position, sample.true_distance) == (sum(lines[:start]), distance)
        assert sample.distance_tokens - 40 <= distance <= sample.distance_tokens
        assert sample.position >= UNIT
        real = "".join(text for text in texts if text not in ours).replace(" ", "")
        assert any(real in whole.replace(" ", "") for whole in wholes)


def test_text_without_spaces_is_split_too(plan):
    chats = [[("user", "今天天气怎么样"), ("assistant", "今天天气很好。" * 80)] * 6]
    samples, _ = play(episodes_of(plan(chats, conditions=("plain",))), "sinks", budget=BUDGET)
    assert all(0 <= sample.distance_tokens - sample.true_distance <= 40 for sample in samples)


def test_the_held_out_wordings_share_none_with_the_others():
    def wordings(name):
        templates = built_in_templates(name)
        stated = (text for topic in templates.topics for text in (topic.say, topic.change, topic.ask))
        return {*stated, *(text for each in templates.withdrawals for text in (each.withdraw, each.confirm))}

    assert wordings("held_out").isdisjoint(wordings("development"))
    domains = Counter(topic.name.partition("/")[0] for topic in built_in_templates("held_out").topics)
    assert list(domains.values()) == [4] * 6
    with pytest.raises(InputError, match="wordings"):
        OwnLogs("chats.csv", wordings="development", templates="own.yaml")


@pytest.mark.parametrize("wordings", ["held_out", "development"])
def test_a_withdrawals_options_are_whole_replies(plan, wordings):
    leads = {topic.name: topic.lead for topic in built_in_templates(wordings).topics}
    (shard,) = plan(conditions=("withdrawal",), wordings=wordings)
    for gold in (gold for history in shard.histories for gold in history.questions):
        named = set(gold.options) - {"I don't know"}
        assert len(named) == 3 and all(option.startswith(f"{leads[gold.template]} ") for option in named)
        assert gold.answer == ("I don't know" if gold.abstain else f"{leads[gold.template]} {gold.values[0]}")


def test_excerpts_come_from_all_over_a_huge_history(plan):
    shards = plan(conversations(1, 30_000, reply_words=2), conditions=("plain",), samples=48)
    turns = [int(turn) for turn in re.findall(rf"{MARK}0x(\d+)u", repr(shards))]
    assert min(turns) < 12_000 and max(turns) > 18_000


@pytest.mark.parametrize("wordings", ["held_out", "development"])
def test_no_question_shares_a_search_term_with_its_statements(wordings):
    templates = built_in_templates(wordings)
    later = [text for each in templates.withdrawals for text in (each.withdraw, each.confirm)]
    for topic in templates.topics:
        asked, said = bm25_tokenize([topic.ask, " ".join([topic.say, topic.change, *later, *topic.values])])
        assert not set(asked) & set(said), topic.name


def test_planted_messages_are_typed_as_the_speaker_types(plan):
    (formal,) = plan(conditions=("update",))
    assert all(text[0].isupper() and text.endswith(".") for text in planted(formal))
    casual = [[(role, text.lower()) for role, text in chat] for chat in conversations(say="btw {}")]
    (shard,) = plan(casual, conditions=("update",))
    assert all(re.fullmatch(r"btw [a-z :]+", text) for text in planted(shard))


def test_the_person_who_speaks_most_states_the_fact_and_asks(plan):
    chats = [[("Ann" if role == "user" else role, text) for role, text in chat] for chat in conversations()]
    reader = ScriptedReader()
    samples, _ = play(episodes_of(plan(chats, conditions=("plain",))), "sinks", reader, BUDGET)
    prompts = [prompt.text for session in reader.sessions for _, prompt in session.asked]
    assert all(text.startswith("Ann: ") for text in (*prompts, *(sample.evidence for sample in samples)))


def test_a_value_that_the_speaker_names_is_never_an_option(plan, tmp_path):
    topic = {"name": "a", "say": "J'ai un {value}.", "change": "Non, un {value}.", "ask": "Quel animal ?"}
    own = {
        "topics": [topic | {"values": ["chat", "chien", "lapin", "rat", "cheval"]}],
        "withdrawals": [{"withdraw": "Oublie le {value}.", "confirm": "Retiens le {value}."}],
        "unknown": "Je ne sais pas",
    }
    (path := tmp_path / "templates.yaml").write_text(yaml.safe_dump(own))
    shards = plan(conversations(say="{} Chien."), templates=str(path))
    options = {o for shard in shards for h in shard.histories for gold in h.questions for o in gold.options}
    assert options == {"chat", "lapin", "rat", "cheval", "Je ne sais pas"}
    with pytest.raises(InputError, match="already mention"):
        plan(conversations(say="{} chien chat."), templates=str(path))
    own["topics"][0]["say"] = "J'ai un animal."
    path.write_text(yaml.safe_dump(own))
    with pytest.raises(InputError, match=r"templates: .*: a: say: it lacks \{value\}"):
        plan(templates=str(path))


def test_short_histories_are_left_out_and_counted(tmp_path):
    chats = [*conversations(1), *conversations(5, turns=2)[1:]]
    setup = BenchmarkSetup(tiny.tokenizer(), UNIT, 1000, Path())
    shards = OwnLogs(write_csv(tmp_path / "chats.csv", chats), samples=8).shards(setup)
    assert set(re.findall(rf"{MARK}(\d+)x", repr(shards))) == {"0"}
    assert setup.repairs["chats.csv"] == {
        "histories with one turn or under about 1,152 tokens, left out": 4,
        "of 5 histories used": 1,
    }


def test_logs_that_are_all_too_short_are_refused_unless_joined(plan):
    chats = conversations(40, turns=1)
    with pytest.raises(InputError, match=r"512 tokens of distance 4; the longest has about \d+ tokens.*join"):
        plan(chats)
    samples, _ = play(episodes_of(plan(chats, join=True)), "sinks", ScriptedReader(understands), BUDGET)
    assert [sample.correct for sample in samples] == [True] * 72
    with pytest.raises(InputError, match="all together have about"):
        plan(chats[:2], join=True)


def test_a_distance_that_cannot_hold_a_question_is_refused(plan):
    with pytest.raises(InputError, match=r"distances: 0\.1 is 13 tokens, but"):
        plan(distances=(0.1, 1))


def test_the_format_the_order_and_the_ids_change_no_sample(plan, tmp_path):
    chats, names = conversations(), {"user": "human", "assistant": "gpt"}
    lines = [{"messages": [{"role": role, "content": text} for role, text in chat]} for chat in chats[::-1]]
    shared = [{"conversations": [{"from": names[r], "value": text} for r, text in chat]} for chat in chats]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "b.json").write_text(json.dumps(shared))
    odd = write_csv(tmp_path / "c.csv", chats, ("fil", "qui", "quoi"))
    options = {"samples": 8, "distances": (1, 2, 4)}
    expected = plan()
    for benchmark in (
        OwnLogs(str(tmp_path / "a.jsonl"), **options),
        OwnLogs(str(tmp_path / "b.json"), **options),
        OwnLogs(odd, {"conversation": "fil", "role": "qui", "text": "quoi"}, **options),
    ):
        assert shards_of(benchmark, unit=UNIT) == expected
    assert shards_of(benchmark, seed=1001, unit=UNIT) != expected


def test_shards_hold_only_their_excerpts(plan):
    small, large = (plan(conversations(count, turns)) for count, turns in ((3, 30), (20, 300)))
    assert len(repr(large)) < 2 * len(repr(small))
