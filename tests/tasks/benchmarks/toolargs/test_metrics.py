import json
import math

import pytest

from memhorizon.core.tools import Call, Tool
from memhorizon.tasks.benchmarks.toolargs.metrics import compare

TYPES = {"id": "integer", "sum": "number", "code": "string", "city": "string", "urgent": "boolean"}
PROPERTIES = {name: {"type": kind} for name, kind in TYPES.items()}
PROPERTIES |= {
    "days": {"type": "integer", "default": 3},
    "tags": {"type": "array", "items": {"type": "integer"}},
}
TOOL, OTHER = (Tool(name, "", json.dumps({"type": "object", "properties": PROPERTIES})) for name in "fg")


def metrics(given, gold, name="f", stale=None):
    call = Call(name, given if isinstance(given, str) else json.dumps(given))
    return compare(
        call, Call("f", json.dumps(gold)), TOOL, [TOOL, OTHER], stale and json.dumps(stale)
    ).metrics


@pytest.mark.parametrize(
    ("given", "gold", "same"),
    [
        ({"id": "12345"}, {"id": 12345}, True),
        ({"code": 12345}, {"code": "12345"}, True),
        ({"sum": 100.0}, {"sum": 100}, True),
        ({"sum": "1.50"}, {"sum": 1.5}, True),
        ({"sum": 15}, {"sum": 1.5}, False),
        ({"sum": 10}, {"sum": 100}, False),
        ({"sum": -5}, {"sum": 5}, False),
        ({"code": "007"}, {"code": "7"}, False),
        ({"code": "a-1"}, {"code": "a1"}, False),
        ({"id": 2**60 + 1}, {"id": 2**60}, False),
        ({"id": True}, {"id": 1}, False),
        ({"urgent": "True"}, {"urgent": True}, True),
        ({"city": " new  york"}, {"city": "New York"}, True),
        ({"tags": ["1", 2]}, {"tags": [1, 2]}, True),
        ({}, {"days": 3}, True),
        ({"to": {"city": "Rome", "zip": None}}, {"to": {"city": "Rome"}}, True),
        ({"days": 3, "city": None}, {}, True),
        ({}, {"days": 7}, False),
        ({"days": 7}, {}, False),
        ({"id": 1, "city": "Rome"}, {"id": 1}, False),
    ],
)
def test_values_compare_by_the_schemas_type(given, gold, same):
    found = metrics(given, gold)
    assert found["whole_call"] == same
    assert (found["slot_f1"] == 1) == (found["value_f1"] == 1) == same


def test_the_five_metrics_by_hand():
    assert metrics({"city": "York", "id": 4}, {"city": "New York", "id": 4, "sum": 1.5}) == pytest.approx(
        {
            "tool_name": 1,
            "slot_f1": 2 / 5,
            "value_f1": 2 / 3,
            "bleu1": math.exp(-1),
            "whole_call": 0,
            "schema_validity": 1,
        }
    )


@pytest.mark.parametrize(
    ("given", "name", "tool_name", "valid"),
    [
        ({}, "g", 0, 1),
        ({}, "h", 0, 0),
        ('{"days": ', "f", 1, 0),
        ("[]", "f", 1, 0),
        ({"made_up": 1, "days": 1}, "f", 1, 0),
    ],
)
def test_a_wrong_tool_or_bad_json_earns_no_argument_not_even_a_default(given, name, tool_name, valid):
    found = metrics(given, {"days": 3}, name)
    assert (found.pop("tool_name"), found.pop("schema_validity"), set(found.values())) == (
        tool_name,
        valid,
        {0},
    )


def test_stale_is_the_older_value_and_not_any_wrong_one():
    assert [metrics({"id": hour}, {"id": 7}, stale={"id": 6})["stale_rate"] for hour in (6, 7, 8)] == [
        1,
        0,
        0,
    ]
    assert "stale_rate" not in metrics({"id": 6}, {"id": 7})
