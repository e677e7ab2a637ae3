"""A user's tools as an API lists them, requests in the first person, and questions that expect a call."""

import json
import re
from collections import Counter

import pytest
import yaml

from memhorizon.core.benchmark import BenchmarkSetup
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Answer
from memhorizon.core.errors import InputError
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.longmemeval.benchmark import LongMemEval
from memhorizon.tasks.benchmarks.toolargs.benchmark import ToolArgs
from memhorizon.tasks.benchmarks.toolargs.toolbox import read_toolbox
from memhorizon.tasks.datasets.io.json_schema import schema_error
from memhorizon.tasks.planning.check import check_file
from tests import tiny
from tests.scripted import ScriptedReader, episodes_of, play, shards_of

TEXT = {"type": "string"}
REFUND = {
    "type": "object",
    "properties": {"order_id": TEXT, "reason": TEXT},
    "required": ["order_id", "reason"],
}
FUNCTIONS = [
    {"name": "refund", "description": "Refund an order.", "parameters": REFUND},
    {"name": "hang_up", "description": "End the chat.", "parameters": {"type": "object", "properties": {}}},
]
CHAT_API = [{"type": "function", "function": each | {"strict": True}} for each in FUNCTIONS]
MY_ORDER = {
    "name": "refund",
    "request": "Please refund my order.",
    "remember": {
        "order_id": {
            "say": "My order is {value}.",
            "change": "Sorry, my order is {value}.",
            "other": "{key}'s order is {value}.",
            "values": ["A17", "B52", "C93"],
        }
    },
}


def renamed(schema_field, **more):
    return [
        {schema_field if k == "parameters" else k: v for k, v in each.items()} | more for each in FUNCTIONS
    ]


def saved(folder, document, name="tools.json"):
    (folder / name).write_text(
        json.dumps(document, indent="\t") if ".json" in name else yaml.safe_dump(document)
    )
    return str(folder / name)


def calling(name="refund", **arguments):
    call = Call(name, json.dumps(arguments))
    return Answer(call.text, call=call)


@pytest.mark.parametrize(
    "document",
    [
        {"model": "m", "tools": CHAT_API},
        renamed("parameters", type="function", strict=None),
        renamed("input_schema", cache_control={"type": "ephemeral"}),
        {"tools": renamed("inputSchema", annotations={"readOnlyHint": False})},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": renamed("inputSchema", title="A tool")}},
    ],
)
def test_every_spelling_of_a_list_gives_the_same_tasks(tmp_path, document):
    expected = shards_of(ToolArgs(tools=saved(tmp_path, CHAT_API), samples=4))
    assert shards_of(ToolArgs(tools=saved(tmp_path, document), samples=4)) == expected
    assert check_file(saved(tmp_path, document)).types == {"direct": 1, "conflict": 1}
    offered = expected[0].histories[0].tasks[0].offered
    assert [(t.name, t.description, t.schema) for t in offered] == [tuple(f.values()) for f in FUNCTIONS]


def test_what_gives_no_task_is_counted(tmp_path):
    repairs = Counter()
    saved(tmp_path, [*CHAT_API, {"type": "web_search"}, {"name": "look", "params": REFUND}])
    read_toolbox(tmp_path / "tools.json", repairs)
    assert repairs == {
        'tools of the type "web_search", left out as no functions': 1,
        'tools with a field "params", which is not read': 1,
        'tools that are offered but never asked for: "hang_up"': 1,
        'tools that are offered but never asked for: "look"': 1,
    }


def test_tasks_from_a_bare_schema_can_be_solved_from_the_history_and_not_without_it(tmp_path):
    properties = {
        "amount": {"type": "integer", "minimum": 100},
        "payDate": {"type": "string", "format": "date"},
        "memo": TEXT,
        "speed": {"anyOf": [{"$ref": "#/$defs/Speed"}, {"type": "null"}], "default": None},
        "tags": {"type": "array"},
    }
    schema = {"properties": properties, "required": ["amount", "payDate", "memo"]}
    tool = {"name": "pay", "inputSchema": schema | {"$defs": {"Speed": {"enum": ["slow", "fast"]}}}}
    found = shards_of(ToolArgs(tools=saved(tmp_path, [tool]), samples=12, distances=(2,)))

    def solve(history, prompt):
        if not prompt.tools:
            return "an aside"
        person, date = re.search(r"for (\w+)'s request, with pay date \"(.*)\"", prompt.text).groups()
        told = dict(re.findall(rf"he (\w+) for {person}'s request is (\w+)", " ".join(history)))
        return calling("pay", **told | {"amount": int(told["amount"])}, payDate=date, memo="Rent.", tags=[])

    samples, _ = play(episodes_of(found), "dense", ScriptedReader(solve))
    assert {(s.kind, s.correct, s.metrics["schema_validity"]) for s in samples} == {
        (kind, True, 1) for kind in ("direct", "default", "conflict")
    }
    assert len({(s.cluster, s.expected) for s in samples}) == 12


def test_no_word_of_a_request_gives_a_value_away_or_points_to_the_newer_one(tmp_path):
    properties = {"draft": {"type": "boolean"}, "owner": TEXT, "repo": TEXT, "tag": TEXT, "path": TEXT}
    tool = {"name": "update_file", "inputSchema": {"properties": properties, "required": list(properties)}}
    found = shards_of(ToolArgs(tools=saved(tmp_path, [tool]), samples=80, distances=(2,)))
    for history in (history for shard in found for history in shard.histories):
        for task in history.tasks:
            gold = task.gold.values
            assert task.values == (gold["owner"],)  # and not the boolean, which half of all guesses get
            assert gold["owner"] not in task.request
            assert gold["repo"] != gold["tag"]
            for old, new in zip(task.outdated, task.evidence, strict=False):
                old, new = (history.conversations[at[0]].messages[at[1]].text for at in (old, new))
                older, newer, asked = (set(re.findall("[a-z]+", t.lower())) for t in (old, new, task.request))
                assert (newer - older) & asked <= {gold["owner"][0].lower()}


@pytest.mark.parametrize(
    ("other", "right", "wrong"),
    [
        ({"type": "array", "items": [{"type": "integer"}, TEXT], "maxItems": 2}, [1, "a"], ["a", 1]),
        ({"$ref": "#/properties/state"}, "open", "ajar"),
        ({"allOf": [{"$ref": "#/definitions/Unit"}]}, "kg", "lb"),
        ({"type": "string", "pattern": r"^(?!\.)[a-z.]+$"}, "a.b", ".ab"),
    ],
    ids=["tuple", "reused", "pydantic", "lookahead"],
)
def test_the_schemas_that_mcp_servers_write_are_read_and_decoded(tmp_path, other, right, wrong):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"id": TEXT, "state": {"enum": ["open", "shut"]}, "other": other},
        "required": ["id", "other"],
        "definitions": {"Unit": {"enum": ["kg", "g"]}},
    }
    found = shards_of(ToolArgs(tools=saved(tmp_path, [{"name": "go", "inputSchema": schema}]), samples=2))
    tool = found[0].histories[0].tasks[0].tool
    assert [not schema_error(tool, {"id": "1", "other": value}) for value in (right, wrong)] == [True, False]
    samples, _ = play([next(episodes_of(found))], "sinks", tiny.reader(), Budget(256))
    assert {sample.status for sample in samples} == {"scored"}
    if "pattern" not in other:  # which the grammar does not hold the reader to
        assert {sample.metrics["schema_validity"] for sample in samples} == {1}


def test_tools_without_a_task_and_values_in_a_request_are_counted(tmp_path):
    def worded(name, **more):
        argument = {"say": "{key} wants {value}.", "values": ["tea", "milk"]}
        tool = {"name": name, "parameters": {"properties": {"drink": TEXT}}, "remember": {"drink": argument}}
        return tool | {"request": "Serve {key}."} | more

    tools = [worded("a", paraphrase="Bring {key} tea."), worded("b"), worded("c")]
    options = ToolArgs(tools=saved(tmp_path, tools), samples=4, conditions=("plain", "paraphrase"))
    options.shards(setup := BenchmarkSetup(tiny.reader().tokenizer, 256, 0, tmp_path, 4, False))
    assert setup.repairs["tools.json"] == {
        'values that need no memory, as a request states them: "tea" for "a"': 1,
        "tools that get no plain task, for lack of samples or kinds": 1,
        "tools that get no paraphrase task, for lack of a wording": 2,
    }


def my_order(tmp_path, tool=MY_ORDER, **options):
    saved(tmp_path, CHAT_API)
    path = saved(tmp_path, {"definitions": "tools.json", "tools": [tool]}, "tasks.yaml")
    return shards_of(ToolArgs(tools=path, **{"samples": 8, "distances": (2,)} | options))


@pytest.mark.parametrize(
    ("reason", "right"), [({"reason": "It came broken."}, True), ({"reason": "late"}, True), ({}, False)]
)
def test_a_request_in_the_first_person_has_one_answer_and_takes_any_reason(tmp_path, reason, right):
    def solve(history, _):
        mine = re.findall(r"[Mm]y order is (\w+)", " ".join(history))
        assert len(mine) == 1 + ("Sorry" in " ".join(history))
        assert "'s order is" in " ".join(history)
        return calling(order_id=mine[-1], **reason)

    samples, _ = play(episodes_of(my_order(tmp_path)), "dense", ScriptedReader(solve))
    assert [(s.question, s.correct) for s in samples] == [("Please refund my order.", right)] * 8


def test_free_text_earns_nothing(tmp_path):
    reader = ScriptedReader(lambda *_: calling(order_id="unknown", reason="A17 B52 C93"))
    samples, _ = play(episodes_of(my_order(tmp_path)), "none", reader)
    assert {(s.correct, s.metrics["slot_f1"], s.metrics["value_f1"]) for s in samples} == {(False, 0, 0)}


def test_a_local_model_writes_the_free_argument_too(tmp_path):
    found = my_order(tmp_path, samples=2)
    samples, _ = play(episodes_of(found), "sinks", tiny.reader(), Budget(256))
    assert [(s.status, s.metrics["schema_validity"]) for s in samples] == [("scored", 1)] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "refnd"}, 'did you mean "refund"'),
        ({"request": "Refund {key}'s order."}, r"say: it lacks \{key\}"),
        ({"free": ["order_id"]}, '"order_id" is under two of'),
        ({"fre": ["reason"]}, "fre: there is no such field"),
        ({"given": {"reason": 5}}, "5 is not of type 'string'"),
        (
            {"parameters": REFUND | {"properties": {"order_id": TEXT, "reason": {"type": "integer"}}}},
            "'reason' is a required property; name it under remember, given or free",
        ),
    ],
)
def test_a_mistake_in_the_wordings_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        my_order(tmp_path, MY_ORDER | change)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"tools": CHAT_API, "nextCursor": "2"}, "one page of the server's tools"),
        ([*CHAT_API, CHAT_API[0]], r"tools\[2\]: refund is given twice"),
        (CHAT_API[1:], "has an argument to remember"),
        ({"error": {"code": -32601}}, "it lists no tools"),
    ],
)
def test_a_list_that_cannot_serve_is_refused(tmp_path, document, message):
    with pytest.raises(InputError, match=message):
        shards_of(ToolArgs(tools=saved(tmp_path, document)))


def ticket(tmp_path, *questions, **record):
    messages = [{"role": "user", "content": "I live in Rome, and my order is A17.", "id": "m1"}]
    asked = [{"question": "Please refund my order.", "evidence": ["m1"]} | each for each in questions]
    return saved(tmp_path, [{"id": "t", "conversations": messages, "questions": asked} | record], "data.json")


@pytest.mark.parametrize("in_record", [True, False])
@pytest.mark.parametrize(
    "expected",
    [
        {"tool_call": {"name": "refund", "arguments": {"order_id": "A17"}}},
        {"tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": '{"order_id": "A17"}'}}]},
        {"tool_call": {"name": "refund", "input": {"order_id": "A17", "reason": "It never came at all."}}},
    ],
)
def test_a_question_in_a_file_may_expect_a_call(tmp_path, expected, in_record):
    data = ticket(tmp_path, expected, {"answer": "Rome"}, **{"tools": CHAT_API} if in_record else {})
    found = shards_of(ToolArgs(data=data, tools=None if in_record else saved(tmp_path, CHAT_API)))
    for reply, right in (
        (calling(order_id="A17", reason="Asked for."), True),
        (calling(order_id="B52", reason="Asked for."), False),
        (calling("hang_up"), False),
        ("Your order A17 is refunded.", False),
    ):
        (sample,), _ = play(episodes_of(found), "dense", ScriptedReader(lambda *_, reply=reply: reply))
        assert (sample.sample_id, sample.correct, sample.evidence_stage) == ("t/0", right, "shown")
    assert check_file(data).questions == 2
    (text_only,) = shards_of(LongMemEval(data=data))
    assert [question.id for question in text_only.loaded().histories[0].questions] == ["t/1"]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"tool_call": {"name": "refnd"}}, 'record 1: the question "t/0": tool_call: no tool "refnd"'),
        ({"tool_call": {"name": "refund", "arguments": {"order": "A17"}}}, "it breaks the schema"),
        ({"tool_call": {"name": "refund", "argumnets": {"order_id": "A17"}}}, "it has other fields"),
        ({"tool_call": {"name": "refund"}, "answer": "A17"}, "it has answer as well"),
        ({"tool_call": [{"name": "refund"}, {"name": "hang_up"}]}, "expects one call"),
        ({"answer": ["Rome", "Italy"]}, "give them as answers"),
        ({"answers": []}, "answer: it is missing"),
        ({"answers": ["Rome", "Italy"], "options": ["Rome", "Oslo"]}, "the answer is not among them"),
        ({"answer": "Rome"}, "give the file to longmemeval"),
    ],
)
def test_a_mistake_in_a_question_is_named(tmp_path, question, message):
    with pytest.raises(InputError, match=message):
        shards_of(ToolArgs(data=ticket(tmp_path, question, tools=CHAT_API)))


@pytest.mark.parametrize("options", [[], ["12", "144", "7", "9"]])
@pytest.mark.parametrize(("reply", "right"), [("12", True), ("144", True), ("7", False)])
def test_any_of_several_answers_is_right(tmp_path, options, reply, right):
    data = ticket(tmp_path, {"question": "How many did I buy?", "answers": [12, 144], "options": options})
    reader = ScriptedReader(lambda *_: reply if options else f"You bought {reply}.")
    (sample,), _ = play(episodes_of(shards_of(LongMemEval(data=data))), "dense", reader)
    assert (sample.correct, sample.alternatives, sample.chance) == (right, ("144",), 0.5 if options else None)
