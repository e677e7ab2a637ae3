import json

import pytest

from memhorizon.core.errors import InputError

ROLES = {"u": "user", "a": "assistant", "s": "system"}


def request(text, **fields):
    """Makes a request from "u1 a1 u2 > a2", in which a word's first letter is its role."""
    asked, _, reply = text.partition(" > ")
    record = {"messages": [{"role": ROLES[word[0]], "content": word} for word in asked.split()]} | fields
    if reply:
        record["response"] = {"choices": [{"message": {"role": "assistant", "content": reply}}]}
    return record


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (["s1 u1 > a1", "s2 u1 a1 u2 > a2"], "s1 u1 a1 u2 a2"),  # the system prompt changes
        (["u1", "u1 a1 u2", "u1 a1 u2 a2 u2"], "u1 a1 u2 a2 u2"),  # no responses
        (["u1 > a1", "u2 > a2", "u2 > a2", "u1 > a1"], "u1 a1 u2 a2 u2 a2 u1 a1"),  # only the new message
        (
            ["u1 > a1", "u1 a1 u2 > a2", "u2 a2 u3 > a3", "u3 a3 u4 > a4"],
            "u1 a1 u2 a2 u3 a3 u4 a4",
        ),  # a window
        (["u1+docs > a1", "u1 a1 u2+docs > a2"], "u1+docs a1 u2+docs a2"),
        (["u1 > a1", "u1 a1 u2 > a2", "u-summary a2 u3 > a3"], "u1 a1 u2 a2 u3 a3"),
        (["u1 > a1", "u1 a1 u2 > a2", "u1 a1 u2 > a2b", "u1 a1 u2 a2b u3"], "u1 a1 u2 a2b u3"),  # regenerated
        (["u1 > a1", "u1 a1 u2 > a2", "u1 a1 u2b > a2b"], "u1 a1 u2b a2b"),  # edited
        (["u1 a1 u2 a2 u3 > a3", "u1 a1 u4 > a4"], "u1 a1 u2 a2 u3 a3 u4 a4"),  # a branch
        (["u1 > a1", "u-title > a-title", "u1 a1 u2 > a2"], "u1 a1 u-title a-title u2 a2"),
        (["u1 a1 u2 a2 u3 > a3", "u1 a1 u2 > a2", "u1 > a1"], "u1 a1 u2 a2 u3 a3"),  # newest first
    ],
)
def test_requests_of_one_conversation_give_each_message_once(read, texts, requests, expected):
    assert texts(read([request(text, session_id="s") for text in requests])) == [(None, expected.split())]


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (["u0 > a1", "u0 > a2", "u0 a2 u2 > a4", "u0 a1 u1 > a3"], ["u0 a1 u1 a3", "u0 a2 u2 a4"]),
        (["u0 > a0", "u0 > a0", "u0 a0 u1 > a1", "u0 a0 u2 > a2"], ["u0 a0 u1 a1", "u0 a0 u2 a2"]),
        (["u0 a0 u1 a1 u2", "u0", "u0 a0 u1"], ["u0 a0 u1 a1 u2"]),
        (["u0 > a0", "u0 a0 u1 > a1", "u0 a0 u1 > a1b"], ["u0 a0 u1 a1b"]),
        (["u0 > a0", "u0 a0-trimmed u1 > a1"], ["u0 a0-trimmed u1 a1"]),
        (["u0 a0", "u0 a0", "u0 a1"], ["u0 a0", "u0 a0", "u0 a1"]),  # whole conversations
    ],
)
def test_requests_without_ids_are_joined_by_what_they_repeat(read, texts, requests, expected):
    assert texts(read(list(map(request, requests)))) == [(None, text.split()) for text in expected]


def test_users_requests_are_never_joined_and_undated_ones_keep_their_order(read, texts):
    records = [request("u1", user="ana"), request("u1 a1 u2", user="bo")]
    records += [request("u9", user="ana"), request("u1", user="ana")]
    assert texts(read(records)) == [
        ("ana", ["u1"]),
        ("ana", ["u9"]),
        ("ana", ["u1"]),
        ("bo", ["u1", "a1", "u2"]),
    ]


@pytest.mark.parametrize(
    "record",
    [
        {
            "request": {
                "system": "s",
                "messages": [{"role": "user", "content": "u"}],
                "metadata": {"user_id": "ana"},
            },
            "response": {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "a"}]},
        },
        {
            "request": {"instructions": "s", "input": "u", "safety_identifier": "ana"},
            "response": {
                "output": [{"role": "assistant", "content": [{"type": "output_text", "text": "a"}]}]
            },
        },
        {
            "user": {"id": "ana"},
            "systemInstruction": {"parts": [{"text": "s"}]},
            "contents": [{"role": "user", "parts": [{"text": "u"}]}],
            "response": {"candidates": [{"content": {"role": "model", "parts": [{"text": "a"}]}}]},
        },
        {key: json.dumps(value) for key, value in request("s u > a").items()} | {"user": "ana"},
        {
            "user": "ana",
            "system": "s",
            "conversations": [{"from": "human", "value": "u"}, {"from": "gpt", "value": "a"}],
        },
    ],
)
def test_each_apis_shape_is_read(read, record):
    (history,) = read([record]).histories
    assert history.user == "ana"
    assert [(m.role, m.text) for m in history.conversations[0].messages] == [
        ("system", "s"),
        ("user", "u"),
        ("assistant", "a"),
    ]


def test_fields_may_be_named(read, texts):
    record = {
        "tenant": "ana",
        "messages": [{"by": "user", "said": "Hi"}, {"by": "bot", "said": "Yes", "x": 1}],
    }
    assert texts(read([record], user="tenant", role="by", text="said")) == [("ana", ["Hi", "Yes"])]


def test_broken_lines_are_named_and_the_rest_is_read(read):
    lines = [json.dumps(request(f"u{number}")) for number in range(400)]
    lines[4], lines[9], lines[-1] = '{"messages": [{"content": "Hi"}]}', '{"prompt": "Hi"}', lines[-1][:-9]
    logs = read("\n".join(lines))
    assert len(logs.histories) == 397
    assert logs.bad_rows[:2] == (
        "line 5: messages[0]: role: it is missing; add it",
        "line 10: messages: it is missing; add it",
    )
    assert logs.bad_rows[2].startswith("line 400: not valid JSON")
    with pytest.raises(InputError, match="2 of 10 rows cannot be read"):
        read("\n".join(lines[:10]))


def test_a_chatgpt_export_gives_the_branch_that_the_user_saw(read):
    def node(parent, role, content, time=None, name=None, **fields):
        content = content if isinstance(content, dict) else {"content_type": "text", "parts": [content]}
        message = {"author": {"role": role, "name": name}, "content": content, "create_time": time}
        return {"parent": parent, "message": message | fields}

    image = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-1"}
    mapping = {
        "root": {"parent": None, "message": None},
        "s": node("root", "system", "", metadata={"is_visually_hidden_from_conversation": True}),
        "u": node("s", "user", {"content_type": "multimodal_text", "parts": [image, "Sum it"]}, 1772443800.5),
        "old": node("u", "assistant", "Regenerated", 1772443801),
        "think": node("u", "assistant", {"content_type": "thoughts", "thoughts": [{"content": "Hm"}]}),
        "call": node(
            "think", "assistant", {"content_type": "code", "text": "1+1"}, 1772443810, recipient="python"
        ),
        "result": node(
            "call", "tool", {"content_type": "execution_output", "text": "2"}, 1772443809, "python"
        ),
        "a": node("result", "assistant", "It is 2.", 1772443811),
    }
    logs = read(json.dumps([{"title": "Sum", "mapping": mapping, "current_node": "a"}]))
    asked, call, result, reply = logs.histories[0].conversations[0].messages
    assert (asked.text, call.calls[0].name, reply.text) == ("[image]\nSum it", "python", "It is 2.")
    assert (result.role, result.tool, result.text, result.time) == ("tool", "python", "2", call.time)
    assert logs.repairs["messages that were edited or regenerated, left out"] == 1
    mapping["root"]["parent"] = "a"
    with pytest.raises(InputError, match=r"record 1: mapping: .* its own ancestor"):
        read(json.dumps([{"mapping": mapping, "current_node": "a"}]))
