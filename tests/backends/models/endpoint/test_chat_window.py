import json
import random
from contextlib import closing
from datetime import datetime

import pytest

from memhorizon import Call, Event
from memhorizon.backends.models.endpoint.chat.from_events import to_messages
from memhorizon.backends.models.endpoint.chat.window import GAP, PLACEHOLDER, WindowTooSmallError, fit_window
from memhorizon.backends.models.endpoint.client import Client
from memhorizon.backends.models.endpoint.gateway.batch import BatchResult, Receipt
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.limits.spend_cap import Payer
from memhorizon.backends.models.endpoint.reader import EndpointReader
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Clue, Probes, Question
from memhorizon.core.meter import Meter
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.tools import Tool
from tests import tiny
from tests.proxy.talk import FILLER, assert_paired, assistant, call, calling, result, user
from tests.scripted import play, script
from tests.server import serving

HEADING = "[Memory]\nthe note\n[End of memory]\n"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 50_000}}


def count(text):
    return len(tiny.tokenizer().encode(text))


def trimmed(messages, window, noted=False, **options):
    return fit_window(messages, [None] * len(messages), ["the note\n"] * noted, count, window, **options)


def length(messages):
    total = 0
    for message in messages:
        lines = [message["content"]] if message["content"] else []
        for each in message.get("tool_calls", ()):
            lines.append('{{"name": "{name}", "arguments": {arguments}}}'.format(**each["function"]))
        total += len(tiny.tokenizer().encode(message["role"] + ": " + "\n".join(lines) + "\n"))
    return total


def history(rng):
    def text():
        words = ["the", "value", '"quoted"', "\\", "日本語", "🦊", "\n", "x" * 30]
        return " ".join(rng.choices(words, k=rng.choice([1, 2, 3, 8, 20, 200])))

    messages = [user(text())]
    for _ in range(rng.randrange(8)):
        if rng.random() < 0.4:
            messages += [assistant(text()), user(text())]
            continue
        names = [f"id{n}" for n in range(rng.randint(1, 3))]  # used again in every round
        values = [{"a": text()}, {"a": text(), "b": [1] * 90, "c": 2}, {}, {f"k{n}": n for n in range(40)}]
        messages.append(calling(*(call(name, **rng.choice(values)) for name in names)))
        messages += [result(name, text()) for name in rng.sample(names, len(names))]
    return [message | {"place": place} for place, message in enumerate(messages)]


def test_any_history_stays_paired_and_within_the_window():
    rng, outcomes = random.Random(0), set()
    for _ in range(100):
        messages, window, noted = history(rng), rng.choice([260, 300, 500, 1500]), rng.random() < 0.5
        try:
            found = trimmed(messages, window, noted)
        except WindowTooSmallError:
            assert window < 500 and messages[-1]["role"] == "tool"
            continue
        assert_paired(found.messages)
        assert found.messages[0]["role"] == "user"
        assert found.messages[-1]["content"].startswith(HEADING) == noted
        kept = [message for message in found.messages if message != PLACEHOLDER]
        assert [each["place"] for each in kept] == list(range(len(messages)))[-len(kept) :]
        bare = [*kept[:-1], kept[-1] | {"content": kept[-1]["content"].removeprefix(HEADING)}]
        room, is_complete = window - noted * count("the note\n"), found.first_whole == 0
        assert window - found.tokens == room - length(bare) >= 0
        whole = [*messages[:-1], messages[-1] | {"content": HEADING * noted + messages[-1]["content"]}]
        assert (found.messages == whole) == (length(messages) <= room) == is_complete
        outcomes.add((is_complete, found.messages[0] == PLACEHOLDER, GAP in json.dumps(kept)))
    assert len(outcomes) == 5  # whole, and each of the four ways of not being so


def test_a_huge_result_keeps_its_call_and_both_ends():
    huge = "first " + "line of output\n" * 50_000 + "last"
    found = trimmed([user("go"), calling(call("a", path="x.py", text=huge)), result("a", huge)], 200)
    opening, made, answer = found.messages
    arguments = json.loads(made["tool_calls"][0]["function"]["arguments"])
    assert (opening, arguments["path"]) == (PLACEHOLDER, "x.py")
    for text in (arguments["text"], answer["content"]):
        assert text.startswith("first") and text.endswith("last") and GAP in text
    assert 190 <= found.tokens <= 200


def test_calls_that_cannot_fit_are_refused():
    names = [f"id{n}" for n in range(40)]
    with pytest.raises(WindowTooSmallError, match="cannot be cut to the window of 100"):
        trimmed([user("go"), calling(*map(call, names)), *(result(name, "ok") for name in names)], 100)


def test_a_late_result_keeps_its_call():
    messages = [user(FILLER * 9), calling(call("a")), user(FILLER * 9), result("a", "ok")]
    assert [each["role"] for each in trimmed(messages, 120).messages] == ["user", "assistant", "user", "tool"]


def test_images_pass_and_are_not_charged():
    parts = [IMAGE, {"type": "text", "text": FILLER * 20}]
    (message,) = trimmed([user(parts)], 100, noted=True).messages
    heading, image, text = message["content"]
    assert (heading["text"], image) == (HEADING, IMAGE)
    assert GAP in text["text"]


def test_notes_stay_out_of_the_start_of_a_reply_and_a_greeting_needs_no_placeholder():
    found = trimmed([assistant("Hi!"), user("a \ud83d"), assistant("{")], 100, noted=True)
    assert found.messages == [assistant("Hi!"), user(HEADING + "a \ud83d"), assistant("{")]


def test_the_contexts_dense_and_none():
    messages = [user(FILLER * 50), assistant("ok"), user("go"), calling(call("a")), result("a", "ok")]
    assert trimmed(messages, None).messages == messages
    assert trimmed(messages, 5000, oldest=4).messages == [PLACEHOLDER, *messages[3:]]


def test_each_day_is_dated_and_roles_alternate():
    messages = [
        user("a"),
        user("b"),
        assistant("c"),
        user("d"),
        assistant(""),
        user("e"),
        assistant("f"),
        user("g"),
    ]
    times = [datetime(2024, 5, day) for day in (1, 1, 2, 2, 2, 2, 2, 2)]
    assert fit_window(messages, times, ["note\n"], count, None).messages == [
        user("[1 May 2024]\na\n\nb"),
        assistant("[2 May 2024]\nc"),
        user("d\n\ne"),
        assistant("f"),
        user("[Memory]\nnote\n[End of memory]\ng"),
    ]


def test_a_window_that_starts_inside_a_conversation_still_has_its_date():
    messages = [user(FILLER), assistant(FILLER), user("I moved today."), assistant("ok"), user("When?")]
    times = [datetime(2024, 1, 1)] * 4 + [datetime(2024, 6, 1)]
    window = length(messages[2:4]) + length([user("When?")]) + count("[1 June 2024]\n")
    assert fit_window(messages, times, [], count, window).messages[0] == user(
        "[1 January 2024]\nI moved today."
    )


def test_a_window_of_today_has_its_date_in_the_system_prompt_alone():
    messages, rules = (
        [user(FILLER * 3), user("a"), assistant("b"), user("c")],
        [{"role": "system", "content": "Help."}],
    )
    times = [datetime(2024, 4, 30), *(datetime(2024, 5, 1, 9, minute) for minute in range(3))]
    window = length(messages[1:]) + count("[1 May 2024 Wed 09:00]\n")
    dated = {"role": "system", "content": "Help.\n\nToday is Wed 1 May 2024."}
    assert fit_window(messages, times, [], count, window, system=rules).messages == [dated, *messages[1:]]


def test_a_run_traces_the_evidence_by_the_messages_that_it_sent(model_folder):
    look = Call("look", "{}")
    events = [
        Event("The gate code is 1111.", "old", "user"),
        Event(f"{look.text}\n{look.text}", "call", "assistant", calls=(look, look)),
        Event("The door code is 4471.", "short", "tool", tool="look"),
        Event(FILLER * 20, "long", "tool", tool="look"),
        Event("The safe code is 9999.", "new", "assistant"),
    ]
    tools = (Tool("look", "Looks.", "{}"),)
    questions = tuple(
        Question("Code?", role="user", tools=tools, clues=(Clue(events[at]),)) for at in (0, 2, 4)
    )
    replies = []
    with serving() as server:
        spec = Endpoint(name="m", url=server.url, tokenizer=str(model_folder))
        with closing(Client(spec)) as client:

            def send(batch):
                return BatchResult([Receipt(*client.send(request, Payer())) for request in batch.requests])

            reader = EndpointReader(MeteredEndpoint(spec, Meter(), send), tiny.tokenizer())
            play([script(*events, Probes(questions), replies=replies)], "recompute", reader, Budget(300, 8))
    sent = json.dumps(server.bodies[0])
    assert ["1111" in sent, "4471" in sent, "9999" in sent] == [False, True, True]
    assert [answer.trace.in_window for answer in replies[0]] == [False, None, True]


def test_only_a_call_with_its_results_is_sent_as_one_and_only_beside_tools():
    find, look = Call("find it", '{"n": 1}'), Call("look", "{}")
    events = [
        Event(f"On it.\n{find.text}\n{look.text}", "0", "assistant", calls=(find, look)),
        Event("seen", "1", "tool", tool="look"),
        Event("found", "2", "tool", tool="find it"),
        Event(look.text, "3", "assistant", calls=(look,)),
        Event("Stop.", "4", "Ann"),
    ]
    made, seen, found, *rest = messages = to_messages(events, with_calls=True)
    assert_paired(messages)
    assert [each["function"]["name"] for each in made["tool_calls"]] == ["find_it", "look"]
    assert [each["id"] for each in made["tool_calls"]] == [found["tool_call_id"], seen["tool_call_id"]]
    assert (made["content"], rest) == ("On it.", [assistant(look.text), user("Ann: Stop.")])
    assert to_messages(events, with_calls=False)[:2] == [assistant(events[0].text), user("tool: seen")]
