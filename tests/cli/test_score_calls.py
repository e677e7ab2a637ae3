"""`score` and errata, on a file in which some questions expect a tool call."""

import json

import pytest

from memhorizon.core.errors import InputError
from memhorizon.tasks.benchmarks.longmemeval.benchmark import LongMemEval
from memhorizon.tasks.benchmarks.toolargs.benchmark import ToolArgs
from tests.datafiles import write
from tests.scripted import shards_of
from tests.tasks.benchmarks.toolargs.test_own_application import CHAT_API, saved, ticket

A17 = {"tool_call": {"name": "refund", "arguments": {"order_id": "A17"}}}
ARGUMENTS = {"order_id": "A17", "reason": "It is late."}


def score(command, folder, replies, *options):
    write(folder / "answers", *({"question_id": f"t/{n}"} | reply for n, reply in enumerate(replies)))
    code, output, error = command("score", "data.json", "answers", "--out", "out.jsonl", *options)
    assert code == 0, error
    rows = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    return {row["question_id"]: (row["status"], row["correct"]) for row in rows}, " ".join(output.split())


def test_calls_are_scored_however_they_are_written(command, tmp_path):
    native = [{"id": "1", "function": {"name": "refund", "arguments": json.dumps(ARGUMENTS)}}]
    replies = [
        ({"hypothesis": "It is Rome."}, True),
        ({"hypothesis": None, "tool_calls": native}, True),
        ({"hypothesis": "One moment.", "tool_call": {"name": "refund", "input": ARGUMENTS}}, True),
        ({"tool_calls": native}, True),
        ({"hypothesis": '<think>hang_up()</think>refund(order_id="A17", reason="Late.")'}, True),
        ({"hypothesis": json.dumps({"name": "refund", "arguments": ARGUMENTS | {"order_id": "B52"}})}, False),
        ({"hypothesis": "hang_up()"}, False),
        ({"hypothesis": "I have refunded A17."}, False),
    ]
    ticket(tmp_path, {"answer": "Rome"}, *[A17] * 8, tools=CHAT_API)
    rows, output = score(command, tmp_path, [reply for reply, _ in replies])
    assert list(rows.values()) == [*(("scored", right) for _, right in replies), ("missing", None)]
    assert "overall 55.6%" in output
    assert "8 questions expect a tool call: 4 are right, 1 are answered without a call" in output


def test_without_tools_a_call_is_counted_as_unscored(command, tmp_path):
    ticket(tmp_path, A17)
    reply = {"tool_call": {"name": "refund", "arguments": ARGUMENTS}}
    rows, output = score(command, tmp_path, [reply])
    assert rows == {"t/0": ("unscored", None)}
    assert "its record lists no tools; give --tools" in output
    rows, _ = score(command, tmp_path, [reply], "--tools", saved(tmp_path, CHAT_API))
    assert rows == {"t/0": ("scored", True)}


def test_errata_correct_and_leave_out_calls_in_score_and_in_a_run(command, tmp_path):
    data = ticket(tmp_path, A17, A17, A17, tools=CHAT_API)
    b52 = {"name": "refund", "arguments": {"order_id": "B52"}}
    errata = write(
        tmp_path / "errata", {"question_id": "t/0", "tool_call": b52}, {"question_id": "t/1", "exclude": True}
    )
    replies = [{"hypothesis": 'refund(order_id="B52", reason="Late.")'}] * 3
    rows, output = score(command, tmp_path, replies, "--errata", "errata")
    assert rows == {"t/0": ("scored", True), "t/2": ("scored", False)}
    assert "1 corrected and 1 left out" in output
    (shard,) = shards_of(ToolArgs(data=data, errata=str(errata)))
    golds = {task.id: task.gold.values["order_id"] for task in shard.histories[0].tasks}
    assert golds == {"t/0": "B52", "t/2": "A17"}


@pytest.mark.parametrize(
    ("erratum", "message"),
    [
        ({"question_id": "t/0", "answer": "A17"}, "expects a call; give that as tool_call"),
        ({"question_id": "t/1"} | A17, "expects a text; give that as answer"),
    ],
)
def test_an_erratum_of_the_wrong_sort_is_refused(tmp_path, erratum, message):
    data = ticket(tmp_path, A17, {"answer": "Rome"}, tools=CHAT_API)
    with pytest.raises(InputError, match=message):
        shards_of(ToolArgs(data=data, errata=str(write(tmp_path / "errata", erratum))))


def test_a_call_and_a_text_cannot_share_an_id(tmp_path):
    with pytest.raises(InputError, match='"same"'):
        shards_of(LongMemEval(data=ticket(tmp_path, A17 | {"id": "same"}, {"answer": "Rome", "id": "same"})))


def test_longmemeval_sends_a_file_of_calls_to_toolargs(tmp_path):
    with pytest.raises(InputError, match="expects a tool call; give the file to toolargs"):
        shards_of(LongMemEval(data=ticket(tmp_path, A17)))
