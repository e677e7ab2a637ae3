import copy
import json
import re
from collections import Counter

import pytest
import yaml

from memhorizon.core.budget import Budget
from memhorizon.core.episode import Answer
from memhorizon.core.errors import InputError
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.toolargs.benchmark import ToolArgs
from memhorizon.tasks.benchmarks.toolargs.toolbox import BUILT_IN
from memhorizon.tasks.planning.check import check_file
from tests import datafiles, tiny
from tests.scripted import ScriptedReader, episodes_of, play, scored, shards_of

OWN = {
    "name": "deploy",
    "description": "Deploy a branch.",
    "parameters": {"properties": {"region": {"type": "string"}}, "required": ["region"]},
    "request": "Deploy {key}'s branch.",
    "remember": {"region": {"say": "{key} deploys to {value}.", "values": ["eu-west", "us-east"]}},
}


def solver(tools, request="request"):
    """Makes the call from the history alone, by reading the templates backwards."""

    def pattern(template, key):
        return re.escape(template).replace(r"\{key\}", key).replace(r"\{value\}", "(.+)")

    def solve(history, prompt):
        for tool in tools:
            if asked := re.fullmatch(pattern(f"user: {tool[request]}\n", r"(\w+)"), prompt.text):
                arguments = {tool["key"]: asked[1]} if "key" in tool else {}
                for text, (name, argument) in (
                    (t, entry) for t in history for entry in tool["remember"].items()
                ):
                    values = argument["values"]
                    table = values if isinstance(values, dict) else {str(value): value for value in values}
                    for template in filter(None, (argument["say"], argument.get("change"))):
                        if (said := re.fullmatch(pattern(template, asked[1]), text)) and said[1] in table:
                            arguments[name] = table[said[1]]
                call = Call(tool["name"], json.dumps(arguments))
                return Answer(call.text, call=call)
        return "an aside"

    return ScriptedReader(solve)


@pytest.mark.parametrize(
    ("wordings", "condition", "count"),
    [("held_out", "plain", 24), ("held_out", "paraphrase", 24), ("development", "plain", 14)],
)
def test_every_call_follows_from_the_history_and_twins_differ(wordings, condition, count):
    options = {"wordings": wordings, "conditions": (condition,)}
    found = shards_of(ToolArgs(samples=100, distances=(1, 3), distractors=4, **options))
    tools = yaml.safe_load(BUILT_IN[wordings].read_text())["tools"]
    samples, _ = play(episodes_of(found), "dense", solver(tools, condition.replace("plain", "request")))
    assert {sample.condition for sample in samples} == {condition}
    assert all(sample.correct and sample.metrics["schema_validity"] for sample in samples)
    assert Counter(s.kind for s in samples) == dict.fromkeys(
        ("direct", "inferred", "default", "several", "conflict"), 40
    )
    assert len({sample.template for sample in samples}) == count
    assert {sample.kind for sample in samples if "stale_rate" in sample.metrics} == {"conflict"}
    twins = {}
    for sample in samples:
        twins.setdefault((sample.cluster, sample.distance), []).append(sample)
    assert all(
        (a.question, a.options) == (b.question, b.options) and a.expected != b.expected
        for a, b in twins.values()
    )


def test_a_random_models_calls_are_valid_and_inside_the_window(tmp_path):
    results = scored(
        tmp_path, shards_of(ToolArgs(samples=10, distances=(1,))), "retrieval", reader=tiny.reader()
    )
    overall = dict(results.scores.filter(condition="plain", distance=1).select("metric", "value").rows())
    assert (overall["schema_validity"], overall["whole_call"], overall["accuracy"]) == (1, 0, 0)
    assert results.costs.select("keys_attended", "questions").row(0) == (256, 10)


def test_a_users_own_tools_get_a_horizon(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps({"tools": [OWN]}))
    found = shards_of(ToolArgs(tools=str(tmp_path / "tools.json"), samples=4))
    horizons = scored(tmp_path, found, "dense", reader=solver([OWN])).horizons
    assert horizons.filter("headline").select("horizon", "status").rows() == [(8, "at_least")]
    assert check_file(str(tmp_path / "tools.json")).types == {"direct": 1}


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("request", "Deploy it.", r"tools\[0\]: request: it lacks {key}"),
        ("request", "{key.__class__} {key}", "it may hold only {key} in braces"),
        ("key", "who", 'no parameter "who"'),
        ("parameters.properties.region.type", "text", "parameters.properties.region.type: not a JSON Schema"),
        ("parameters.properties.region.$ref", "other.json", r"a \$ref points outside the schema"),
        ("parameters.properties.region.$ref", "#/$defs/gone", "names nothing"),
        ("parameters.properties.region.default", "eu-west", "one is the default"),
        ("parameters.required", ["region", "branch"], "'branch' is a required property"),
        ("remember.region.values", ["eu", 7], "region: 7 is not of type 'string'"),
        ("remember.region.values", ["eu", "EU"], "give two or more, all different"),
        ("remember.region.sya", "x", "sya: there is no such field"),
    ],
)
def test_a_mistake_in_own_tools_is_named(tmp_path, path, value, message):
    tool = node = copy.deepcopy(OWN)
    *steps, last = path.split(".")
    for step in steps:
        node = node[step]
    node[last] = value
    (tmp_path / "tools.yaml").write_text(yaml.safe_dump({"tools": [tool]}))
    with pytest.raises(InputError, match=rf"tools\.yaml: .*{message}"):
        shards_of(ToolArgs(tools=str(tmp_path / "tools.yaml")))


def test_aliases_cannot_make_a_small_file_huge(tmp_path):
    lines = [
        "a0: &a0 [x, x, x, x]",
        *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 4)}]" for n in range(1, 20)),
    ]
    (tmp_path / "tools.yaml").write_text("\n".join(lines))
    with pytest.raises(InputError, match="counting each alias in full"):
        check_file(str(tmp_path / "tools.yaml"))


def test_mem2actbench_counts_what_it_mends(tmp_path):
    report = check_file(str(datafiles.mem2actbench(tmp_path) / "qa_dataset.jsonl"))
    assert (report.format, report.questions, report.turns) == ("mem2actbench", 3, 6)
    assert report.types == {"Direct-Copy": 2, "sources missing": 1}
    assert report.repairs == {
        "arguments in a history that are not an object, kept as text": 1,
        "types such as dict and int, read as JSON's": 6,
        "source ids that name no turn": 1,
        "tool names given as numbers, read as text": 2,
    }


@pytest.mark.parametrize(("scope", "right"), [("own", [True, True]), ("pooled", [False, True])])
def test_mem2actbench_records_its_scope(tmp_path, scope, right):
    def latest_wallet(history, _):
        call = Call("7", json.dumps({"address": re.findall(r"0x\w+", "".join(history))[-1]}))
        return Answer(call.text, call=call)

    reader = ScriptedReader(latest_wallet)
    found = shards_of(ToolArgs(data=str(datafiles.mem2actbench(tmp_path)), scope=scope))
    samples, _ = play(episodes_of(found), "dense", reader, Budget(256))
    assert {sample.track for sample in samples} == {f"{scope}_history"}
    assert [(s.correct, s.evidence) for s in samples[1:]] == list(
        zip(right, ["user: My wallet is 0xAB.\n", "user: My wallet is 0xCD.\n"], strict=True)
    )
    made, result = reader.sessions[0].events[1:3]
    assert (made.calls[0], result.tool) == (Call("f", '{"x": 1}'), "f")


@pytest.mark.parametrize(
    ("reply", "called"),
    [
        ("I will add the dinner.", False),
        (Answer("{}", call=Call("unknown", "{")), True),
        (Answer(None, status="failed"), None),
    ],
)
def test_a_sample_says_whether_any_call_was_made(reply, called):
    found = shards_of(ToolArgs(samples=2, distances=(1,)))
    samples, _ = play(episodes_of(found), "dense", ScriptedReader(lambda *_: reply))
    assert [sample.called for sample in samples] == [called] * 2
