from collections import Counter
from datetime import datetime

import pytest

from memhorizon.core.errors import InputError
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.chat.timeline import event_at
from memhorizon.tasks.datasets.formats import read_histories
from memhorizon.tasks.datasets.history import Message
from tests.datafiles import longmemeval, write

SAID, ARGUMENTS, JSON = "Book Oslo.", {"city": "Oslo"}, '{"city": "Oslo"}'
CALL = Call("book", JSON)
EXCHANGE = (
    Message("user", SAID),
    Message("assistant", CALL.text, (CALL,)),
    Message("tool", "Room 12", tool="book"),
    Message("assistant", "Done."),
)
OPENAI_CALL = {"id": "c", "type": "function", "function": {"name": "book", "arguments": JSON}}
LANGCHAIN = [
    {"type": "human", "content": SAID, "additional_kwargs": {}, "name": None},
    {
        "type": "ai",
        "content": [{"type": "tool_use", "id": "c", "name": "book", "input": ARGUMENTS}],
        "tool_calls": [{"name": "book", "args": ARGUMENTS, "id": "c", "type": "tool_call"}],
        "additional_kwargs": {"tool_calls": [OPENAI_CALL]},
    },
    {"type": "tool", "content": "Room 12", "tool_call_id": "c", "status": "success"},
    {"type": "AIMessageChunk", "content": "Done."},
]
SHAPES = {
    "chat": [
        {"role": "user", "content": [{"type": "text", "text": SAID}]},
        {"role": "assistant", "content": None, "refusal": None, "tool_calls": [OPENAI_CALL]},
        {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "Room 12"}]},
        {"choices": [{"message": {"role": "assistant", "content": "Done."}}]},
    ],
    "legacy": [
        {"Role": "User", "Content": SAID},
        {"role": "assistant", "content": "", "functionCall": {"name": "book", "arguments": JSON}},
        {"role": "function", "name": "book", "content": "Room 12"},
        {"role": " ASSISTANT", "content": None, "refusal": "Done."},
    ],
    "responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": SAID}]},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "book", "arguments": JSON},
        {"type": "function_call_output", "call_id": "c", "output": "Room 12"},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Done.", "annotations": []}]},
    ],
    "anthropic": [
        {"role": "user", "content": SAID},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": "book", "input": ARGUMENTS}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Room 12"}]},
        {
            "type": "assistant",
            "message": {"role": "assistant", "content": [{"type": "text", "text": "Done."}]},
        },
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": SAID}]},
        {"role": "model", "parts": [{"functionCall": {"name": "book", "args": ARGUMENTS}, "text": None}]},
        {"role": "user", "parts": [{"function_response": {"name": "book", "response": "Room 12"}}]},
        {"candidates": [{"content": {"role": "model", "parts": ["Done."]}}]},
    ],
    "langchain": LANGCHAIN,
    "langchain to_dict": [{"type": message["type"], "data": message} for message in LANGCHAIN],
    "langchain dumps": [
        {"lc": 1, "type": "constructor", "id": ["langchain", "Message"], "kwargs": message}
        for message in LANGCHAIN
    ],
    "sharegpt": [
        {"from": "human", "value": SAID},
        {"from": "function_call", "value": CALL.text},
        {"from": "observation", "name": "book", "value": "Room 12"},
        {"from": "gpt", "value": "Done."},
    ],
}


@pytest.fixture
def read(tmp_path):
    def call(*conversations, questions=()):
        data, repairs = {"id": "r", "conversations": conversations, "questions": questions}, Counter()
        (history,) = read_histories(write(tmp_path / "data", data), repairs)
        return history, +repairs

    return call


def says(text, **more):
    return {"role": "user", "content": text} | more


def asks(**more):
    return {"question": "Where?", "answer": "Oslo"} | more


@pytest.mark.parametrize("shape", SHAPES)
def test_one_exchange_reads_the_same_in_every_shape(read, tmp_path, shape):
    messages = SHAPES[shape]
    for conversations in ([{"messages": messages}], [messages], messages):
        history, repairs = read(*conversations)
        assert (history.conversations[0].messages, repairs) == (EXCHANGE, {})
    (history,) = read_histories(write(tmp_path / "other", longmemeval(haystack_sessions=[messages, [], []])))
    assert history.conversations[2].messages == EXCHANGE


def test_calls_user_and_time_reach_the_event(read):
    message = {
        "role": "assistant",
        "content": "",
        "tool_calls": [OPENAI_CALL],
        "user": "ana",
        "timestamp": 1772443800,
    }
    history, repairs = read([message])
    event = event_at(history.conversations, (0, 0))
    assert (event.text, event.calls, event.user) == (CALL.text, (CALL,), "ana")
    assert (event.time, history.conversations[0].time, repairs) == (*[datetime(2026, 3, 2, 9, 30)] * 2, {})


@pytest.mark.parametrize(
    "fields",
    [
        {"userId": "ana", "createdAt": "2026-03-02T09:30:00Z"},
        {"user": {"id": "ana"}, "date": "2 Mar 2026", "time": "9:30 AM"},
        {"metadata": {"user_id": "ana", "ts": "1772443800.000000"}},
    ],
)
def test_other_spellings_of_user_and_time(read, fields):
    history, repairs = read([says(SAID, **fields)])
    assert history.conversations[0].messages == (
        Message("user", SAID, time=datetime(2026, 3, 2, 9, 30), user="ana"),
    )
    assert not repairs


@pytest.mark.parametrize(
    ("fields", "text", "unread"),
    [
        (
            {"attachments": [{"pretext": "code 4412", "text": "hi", "footer": "x"}]},
            "code 4412 hi",
            '"footer"',
        ),
        (
            {"content": [{"type": "image", "description": "sales were 40", "ocr": "x"}]},
            "sales were 40",
            '"ocr"',
        ),
        ({"content": [{"image": "a.png", "text": "my locker is 52", "note": "x"}]}, "locker is 52", '"note"'),
        ({"tool_calls": [{"function": {"name": "book"}, "result": "seat 14C"}]}, "book", '"result"'),
        ({"content": [{"type": "document", "text": "Hi.", "source": "Minutes"}]}, "Hi.", '"source"'),
        ({"attachments": [{"text": "Hi.", "data": {"seat": "14C"}}]}, "Hi.", '"data"'),
        ({"message": {"role": "user", "content": "Hi."}, "content": "14C"}, "Hi.", '"outer.content"'),
        ({"content": "Hi.", "author": {"name": "Ann", "title": "Dean"}}, "Hi.", '"author.title"'),
    ],
)
def test_a_field_beside_a_wrapped_one_is_read_or_counted(read, fields, text, unread):
    history, repairs = read([{"role": "user", **fields}])
    assert text in history.conversations[0].messages[0].text
    assert sum(unread in repair for repair in repairs) == 1


def test_what_is_not_read_is_counted_and_named(read):
    content = [
        {"type": "thinking", "thinking": "Perhaps Bergen.", "signature": "x"},
        {"text": "Or Bodø.", "thought": True},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}},
        {"type": "document", "title": "plan", "source": {"type": "text", "data": "Fly on Monday."}},
        {"type": "location", "city": "Oslo"},
        {"type": "text", "text": "Here.", "citations": [{"url": "u"}]},
    ]
    empty = {"role": "assistant", "content": None, "reasoning_content": "Hm.", "metadata": {"mood": "ok"}}
    history, repairs = read(
        [says(content, reactions=["+1"], edited=None), {"type": "reasoning", "summary": []}, empty]
    )
    assert [message.text.splitlines() for message in history.conversations[0].messages] == [
        [
            "[image]",
            "[audio]",
            "[file: plan] Fly on Monday.",
            '{"type": "location", "city": "Oslo"}',
            "Here.",
        ],
        [],
    ]
    assert repairs == {
        "pieces of a model's reasoning, left out": 4,
        "image parts, replaced by [image]": 1,
        "audio parts, replaced by [audio]": 1,
        'parts of the type "location", kept as JSON': 1,
        'parts with a field "citations", which is not read': 1,
        'messages with a field "reactions", which is not read': 1,
        'messages with a field "metadata.mood", which is not read': 1,
        "messages without content, kept empty": 1,
    }


def test_a_tools_data_is_not_mistaken_for_parts(read):
    rows = [{"type": "image", "size": 3}, {"text": "a", "price": 1.5}]
    history, _ = read(
        [{"role": "tool", "content": rows}, {"role": "tool", "content": [{"type": "call", "to": "Bo"}]}]
    )
    assert [message.text for message in history.conversations[0].messages] == [
        '[{"type": "image", "size": 3}, {"text": "a", "price": 1.5}]',
        '[{"type": "call", "to": "Bo"}]',
    ]


def test_evidence_follows_its_message_when_that_is_split_or_sorted(read):
    both = [{"type": "tool_result", "content": "Full", "is_error": True}, {"type": "text", "text": SAID}]
    newest_first = [says("c", ts=1772443900), says(both, id="m", ts=1772443900), says("a", ts=1772443800)]
    history, repairs = read(newest_first, questions=[asks(evidence="m")])
    assert [message.text for message in history.conversations[0].messages] == ["a", "Error: Full", SAID, "c"]
    assert history.questions[0].evidence == ((0, 1), (0, 2))
    assert repairs == {"conversations whose messages were sorted by time": 1}


def test_a_repeated_id_matters_only_if_it_is_cited(read):
    twice = [says("a", id=1)], [says("b", id=1)]
    read(*twice, questions=[asks()])
    with pytest.raises(InputError, match='evidence: the id "1" is given twice'):
        read(*twice, questions=[asks(evidence=[1])])


def test_a_time_of_day_takes_its_date_from_the_conversation(read):
    messages = [says("a", time="23:50"), says("b"), says("c", time="12:10 AM")]
    history, _ = read({"date": "2026-03-02", "messages": messages})
    times = [f"{message.time:%d %H:%M}" for message in history.conversations[0].messages]
    assert times == ["02 23:50", "02 23:50", "03 00:10"]


def test_a_small_step_back_in_time_is_not_the_next_day(read):
    history, _ = read({"date": "2026-03-02", "messages": [says("a", time="09:32"), says("b", time="09:31")]})
    assert [(m.text, m.time.day) for m in history.conversations[0].messages] == [("b", 2), ("a", 2)]


def test_a_slack_bots_attachment_keeps_its_fields(read):
    card = {"title": "Build", "text": "failed", "fields": [{"title": "Region", "value": "Cork"}]}
    history, _ = read(
        [says("Deploy."), {"type": "message", "bot_id": "B1", "text": "", "attachments": [card]}]
    )
    reply = history.conversations[0].messages[1]
    assert reply.role == "assistant" and "failed" in reply.text and "Cork" in reply.text


def test_thinking_in_an_assistants_text_is_left_out(read):
    text = "<think>Oslo?</think>Cork"
    history, repairs = read([says(text), says(text, role="assistant")])
    assert [message.text for message in history.conversations[0].messages] == [text, "Cork"]
    assert repairs["pieces of a model's reasoning, left out"] == 1


def test_chatgpts_export_gives_the_branch_that_was_kept(read):
    def node(parent, role, text):
        content = {"content_type": "text", "parts": [text]}
        return {
            "parent": parent,
            "message": {"author": {"role": role}, "content": content, "create_time": None},
        }

    nodes = {"root": {}, "q": node("root", "user", SAID), "old": node("q", "assistant", "No.")}
    nodes["new"] = node("q", "assistant", "Done.")
    history, repairs = read({"create_time": 1772443800.5, "mapping": nodes, "current_node": "new"})
    assert history.conversations[0].messages == (EXCHANGE[0], EXCHANGE[3])
    assert repairs == {"messages that were edited or regenerated, left out": 1}
    with pytest.raises(InputError, match="its own ancestor"):
        read({"mapping": {"q": node("q", "user", SAID)}, "current_node": "q"})


TWO_USERS = [
    says(SAID, user="ana", id="m"),
    {"role": "assistant", "content": "Oslo it is."},
    says("Hi.", user="bo"),
]


def test_a_reply_belongs_to_the_user_whom_it_answers(read):
    history, _ = read(TWO_USERS, questions=[asks(user="ana", evidence=["m"])])
    assert [message.user for message in history.conversations[0].messages] == ["ana", "ana", "bo"]
    assert history.questions[0].user == "ana"


def test_a_name_is_shown_and_tells_several_speakers_apart(read):
    one, _ = read([says("a", name="Ana")])
    two, _ = read([says("a", name="Ana"), says("b", name="Bo")])
    assert one.conversations[0].messages == (Message("user", "Ana: a"),)
    assert two.conversations[0].messages == (Message("Ana", "a"), Message("Bo", "b"))


def test_questions_of_no_user_may_see_a_whole_group_chat(read):
    slack = {"type": "message", "user": "U7", "user_profile": {"real_name": "Cy"}, "text": "Yo."}
    history, repairs = read([*TWO_USERS, slack], questions=[asks()])
    assert history.conversations[0].messages == (
        Message("ana", SAID),
        Message("assistant", "Oslo it is."),
        Message("bo", "Hi."),
        Message("Cy (U7)", "Yo."),
    )
    assert repairs == {"histories with several users and no question's user, read as one shared memory": 1}


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ([asks(user="ana"), asks()], "some have a user and some none"),
        ([asks(user="anna")], 'did you mean "ana"'),
        ([asks(user="bo", evidence=["m"])], r'questions\[0\].evidence: it is from "ana"'),
    ],
)
def test_a_question_that_no_store_could_answer_is_refused(read, questions, message):
    with pytest.raises(InputError, match=message):
        read(TWO_USERS, questions=questions)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"content": "a"}, ".role: it is missing"),
        ({"role": "user", "contnet": "a"}, ".content: it is missing"),
        (says("a", timestamp="soon"), ".time: 'soon' is not a date"),
        (says("a", Content="b"), ': "content" and "Content" differ'),
        (says("a", tool_calls=[{"arguments": "{}"}]), ": a tool call has no name"),
        ("Hello", ": it should be an object"),
    ],
)
def test_a_broken_message_is_named(read, given, message):
    with pytest.raises(InputError) as error:
        read({"messages": [says("fine"), given]})
    assert f"record 1: conversations[0].messages[1]{message}" in str(error.value)
