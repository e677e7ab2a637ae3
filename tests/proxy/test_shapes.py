"""Messages and replies in the shapes that different clients and servers give them."""

import json
from datetime import datetime

import pytest

from memhorizon import Event
from memhorizon.core.tools import Call
from memhorizon.proxy.chat import parse_request
from tests.proxy.talk import FILLER, SPIES, assistant, result, user
from tests.server import completion, error, event, stream, streamed

ROUTE = "chat/completions"
ASKING = "tests.proxy.talk:Asking"
SYSTEM = {"role": "system", "content": "Be brief."}


def post(proxy, *messages, **fields):
    return proxy.http.post(ROUTE, json={"model": "m", "messages": messages} | fields)


def test_the_stores_get_every_field_that_bears_on_an_answer(start, upstream):
    find = {"name": "find", "arguments": {"who": "Åsa"}}
    messages = [
        user("I am 40.") | {"name": "ann", "timestamp": "2026-03-02T09:30:00"},
        assistant("<think>She may be 50.</think>Noted."),
        user([{"type": "input_text", "text": "Me too."}, {"type": "image_url"}])
        | {"user": "bo", "time": "noon"},
        assistant(None) | {"refusal": "I cannot."},
        assistant(None) | {"tool_calls": [{"id": "a", "function": find}]},
        result("a", "one"),
        assistant(None) | {"function_call": find},
        {"role": "function", "name": "find", "content": "two"},
    ]
    proxy = start(budget="{window: 4096}")
    assert post(proxy, *messages).status_code == 200
    call = Call("find", '{"who": "Åsa"}')
    assert [each for each in SPIES[0].seen if isinstance(each, Event)] == [
        Event("ann: I am 40.", "0", "user", datetime(2026, 3, 2, 9, 30)),
        Event("Noted.", "1", "assistant"),
        Event("[noon] bo: Me too.", "2", "user"),
        Event("I cannot.", "3", "assistant"),
        Event(call.text, "4", "assistant", calls=(call,)),
        Event("one", "5", "tool", tool="find"),
        Event(call.text, "6", "assistant", calls=(call,)),
        Event("two", "7", "tool", tool="find"),
    ]
    dated, *sent = upstream.bodies[0]["messages"]
    assert dated == {"role": "user", "name": "ann", "content": "[2 March 2026 Mon 09:30]\nI am 40."}
    assert sent[:-1] == messages[1:-1]
    assert proxy.costs.metrics()["parts_not_stored"] == 1


def test_arguments_that_came_as_an_object_are_cut_as_one(start, upstream):
    write = {"id": "a", "function": {"name": "write", "arguments": {"path": "x", "text": FILLER * 20}}}
    post(start(system="retrieval"), user("go"), assistant(None) | {"tool_calls": [write]}, result("a", "ok"))
    arguments = upstream.bodies[0]["messages"][-2]["tool_calls"][0]["function"]["arguments"]
    assert (arguments["path"], "[...]" in arguments["text"]) == ("x", True)


@pytest.mark.parametrize("streaming", [False, True])
def test_reasoning_and_cached_tokens_are_counted(start, upstream, streaming):
    usage = {"prompt_tokens": 90, "completion_tokens": 5, "total_tokens": 395}
    whole = 200, completion()[1] | {"usage": usage | {"prompt_tokens_details": {"cached_tokens": 80}}}
    upstream.reply = lambda body: streamed(whole) if body.get("stream") else whole
    proxy = start(system=ASKING)
    post(proxy, user("a"), stream=streaming)
    proxy.stop()
    for prefix in ("", "memory_"):
        counts = [
            proxy.costs.metrics()[f"{prefix}{kind}_tokens"] for kind in ("input", "cached_input", "output")
        ]
        assert counts == [90, 80, 305]


@pytest.mark.parametrize(
    ("first", "second", "stored"),
    [
        ("2026-03-02T09:30:00+09:00", "2026-03-02T00:31:00Z", "2026-03-02 09:31:00"),
        ("2026-03-02T09:30:00+09:00", "2026-03-02T09:32:00", "2026-03-02 09:32:00"),
        ("2026-03-28T09:30:00+01:00", "2026-03-30T00:30:00+02:00", "2026-03-30 00:30:00"),
        ("2026-03-02T09:30:00-05:00", "0001-01-01T00:00:00Z", "0001-01-01 00:00:00"),
    ],
)
def test_times_in_two_zones_are_put_on_the_first_ones_clock(first, second, stored):
    body = {"model": "m", "messages": [user("a") | {"timestamp": time} for time in (first, second)]}
    events = parse_request(json.dumps(body).encode(), "").events
    assert [str(event.time) for event in events] == [first[:19].replace("T", " "), stored]


@pytest.mark.parametrize(("takes_options", "counted"), [(True, 200), (False, None)])
def test_a_stream_is_counted_though_its_client_asks_for_no_usage(start, upstream, takes_options, counted):
    def reply(body):
        if "stream_options" in body and not takes_options:
            return 422, {
                "detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]
            }
        return streamed(completion(usage=(100, 10) if "stream_options" in body else None))

    upstream.reply, proxy = reply, start()
    streams = {post(proxy, user("a"), stream=True).content for _ in range(3)}
    proxy.stop()
    assert streams == {b"".join(streamed(completion(usage=None))[1])}
    assert proxy.costs.metrics().get("input_tokens") == counted


@pytest.mark.parametrize("streaming", [False, True])
def test_an_error_inside_a_200_is_counted_and_hides_the_key(start, upstream, monkeypatch, streaming):
    monkeypatch.setenv("FAR_KEY", "sk-upstream-0123")
    body = {"error": {"code": 401, "message": "sk-upstream-01** has expired"}}
    upstream.reply = lambda _: stream([event(body)]) if streaming else (200, body)
    proxy = start(upstream_key_env="FAR_KEY")
    assert '"[key] has expired"' in post(proxy, user("a"), stream=streaming).text
    assert proxy.costs.metrics()["upstream_errors"] == 1


def test_a_model_without_a_system_role_or_a_temperature_can_be_served(start, upstream):
    def reply(body):
        if "temperature" in body:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return error(400, "System role not supported") if SYSTEM in body["messages"] else completion("hint")

    upstream.reply = reply
    assert post(start(system=ASKING), SYSTEM, user("a")).status_code == 200
    assert upstream.bodies[-1]["messages"] == [user("Be brief.\n\n[Memory]\nhint\n[End of memory]\na")]
