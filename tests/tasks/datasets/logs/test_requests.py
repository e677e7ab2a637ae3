import json
import random

import pytest

from memhorizon.core.errors import InputError
from memhorizon.tasks.datasets.logs import read_logs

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
        (["u0 a0 u1", "u1 a1"], ["u0 a0 u1", "u1 a1"]),
        (["u0 > a0", "u0 a0 u1 > a1", "u1 a1 u2 > a2", "u1 a1 u2 > a2b"], ["u0 a0 u1 a1 u2 a2b"]),
        (["u0 a0 u1 > a1", "u1 > a1", "u1 a1 u2 > a2"], ["u0 a0 u1 a1", "u1 a1 u2 a2"]),
        (["u0 a0 u1 > a1", "u9 a1 u2 > a2"], ["u0 a0 u1 a1", "u9 a1 u2 a2"]),
    ],
)
def test_requests_without_ids_are_joined_by_what_they_repeat(read, texts, requests, expected):
    assert texts(read(list(map(request, requests)))) == [(None, text.split()) for text in expected]


@pytest.mark.parametrize("has_responses", [True, False])
@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("windows", [(3,), (4,), (3, 5, 7)])
def test_windows_without_ids_give_each_message_once(read, texts, windows, has_times, has_responses):
    rng = random.Random(1000)
    chats = [[f"{role}{chat}.{turn}" for turn in range(8) for role in "ua"] for chat in range(6)]
    for chat in chats:
        chat[7] = "a-welcome"
    records, starts = [], [0] * len(chats)
    for end in range(1, 16, 2):
        for number, chat in enumerate(chats):
            starts[number] = max(starts[number], end - rng.choice(windows))
            text = " ".join(["s", *chat[starts[number] : end], *([">", chat[end]] if has_responses else [])])
            records.append(request(text, time=1772443800 + len(records) if has_times else None))
    found = texts(read(rng.sample(records, len(records)) if has_times else records))
    assert sorted(said for _, said in found) == [["s", *chat[: 15 + has_responses]] for chat in chats]


def test_what_two_overlapping_exports_both_hold_is_read_once_or_counted(read, texts):
    sent = [request(f"u{turn} > a{turn}", session_id="s", time=1772443800 + turn) for turn in range(3)]
    logs = read(sent + sent[1:])
    assert texts(logs) == [(None, ["u0", "a0", "u1", "a1", "u2", "a2"])]
    assert logs.repairs["copies of a request, with its time, left out"] == 2
    chat = {"user": "ana", "conversations": [{"from": "human", "value": "Hi"}]}
    logs = read([chat | {"time": time} for time in (1772443800, 1772443900, 1772443800)])
    assert texts(logs) == [("ana", ["Hi"])] * 2
    logs = read("role,text,time\nuser,Hi,1772443800\nuser,Hi,1772443800\nuser,Hi,1772443900\n")
    assert logs.repairs == {"messages that repeat the one before them at the same time, kept": 1}


def test_turns_that_start_again_do_not_shuffle_a_users_rows(read, texts):
    logs = read("user,turn,role,text\nana,1,user,u1\nana,2,bot,a1\nana,1,user,u2\nana,2,bot,a2\n")
    assert texts(logs) == [("ana", ["u1", "a1", "u2", "a2"])]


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


def exported(time, *messages):
    mapping = {
        str(number): {
            "parent": str(number - 1) if number else None,
            "message": {"author": {"role": role, "name": name}, "content": {"parts": [text]}},
        }
        for number, (role, name, text) in enumerate(messages)
    }
    return {"create_time": time, "mapping": mapping, "current_node": str(len(messages) - 1)}


def test_the_numbered_parts_of_a_chatgpt_export_are_one_persons_history(tmp_path):
    paths = [tmp_path / f"conversations-00{number}.json" for number in range(2)]
    for path, (time, text) in zip(paths, [(1772443900, "Later"), (1772443800, "Earlier")], strict=True):
        path.write_text(json.dumps([exported(time, ("user", None, text))]))
    logs = read_logs(paths[0])
    (history,) = logs.histories
    assert [each.messages[0].text for each in history.conversations] == ["Earlier", "Later"]
    assert logs.files == tuple(paths)
    paths[1].write_text("[{")
    with pytest.raises(InputError, match=r"conversations-001\.json: record 1"):
        read_logs(paths[0])


@pytest.mark.parametrize(
    ("numbers", "record"),
    [
        (("2023", "2024"), exported(None, ("user", None, "Hi"))),
        (("000", "001"), {"conversations": [{"from": "human", "value": "Hi"}]}),
    ],
)
def test_no_other_file_is_read_beside_the_one_that_was_named(tmp_path, numbers, record):
    paths = [tmp_path / f"conversations-{number}.json" for number in numbers]
    for path in paths:
        path.write_text(json.dumps([record]))
    assert read_logs(paths[1]).files == (paths[1],)


def test_chatgpts_citation_marks_and_thinking_are_left_out(read, texts):
    cited = "\ue203It is 2.\ue204\ue200cite\ue202turn0news2\ue202turn0search11\ue201 Yes."
    chat = exported(None, ("user", None, "Sum"), ("tool", "a8km123", "Hm"), ("assistant", None, cited))
    assert texts(read([chat])) == [("account", ["Sum", "It is 2. Yes."])]
