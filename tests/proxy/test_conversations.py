"""The official client, the real proxy and a mock upstream."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import openai
import pytest

from memhorizon import Event, Query
from memhorizon.backends.models.local import LocalReader
from memhorizon.core.tools import Call
from tests.flows.commands import eventually
from tests.proxy.talk import FILLER, SPIES, assert_paired, assistant, call, calling, notes_in, result, user
from tests.server import completion, error, serving, streamed

SYSTEM = {"role": "system", "content": "You keep the lockers."}
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]
SECRETS = {"Ansel": "quillwort", "Brit": "zinnober"}
ASKING = "tests.proxy.talk:Asking"


def agent(body):
    """Calls two tools when told to look, and otherwise names the secrets that it can see."""
    last = body["messages"][-1]
    if last["role"] == "user" and last["content"].endswith(" up."):
        name = last["content"].split()[-2]
        reply = completion(None, "tool_calls", tool_calls=[call("a", who=name), call("b", who="nobody")])
    else:
        reply = completion(" ".join(["I see", *(s for s in SECRETS.values() if s in json.dumps(body))]))
    return streamed(reply) if body.get("stream") else reply


def converse(client, name, stream):
    """Stops after each request. Returns the last reply."""
    messages = [SYSTEM]
    look = f"Look {name} up."
    for step, text in enumerate(["Hello.", look, FILLER, look, FILLER, FILLER, "What is the locker code?"]):
        messages.append(user(text))
        while messages[-1]["role"] != "assistant":
            request = {"model": "m", "messages": messages, "tools": TOOLS}
            if stream:
                with client.chat.completions.stream(**request) as events:
                    reply = events.get_final_completion().choices[0].message
            else:
                reply = client.chat.completions.create(**request).choices[0].message
            yield
            messages.append(reply.model_dump(exclude_none=True))
            for each in reply.tool_calls or ():
                who = json.loads(each.function.arguments)["who"]
                found = f"The locker code is {SECRETS[who]}." if who in SECRETS and step == 1 else FILLER
                messages.append(result(each.id, found))
    yield reply.content


@pytest.mark.parametrize("streams", [(False, False), (True, True), (False, True)])
def test_two_interleaved_conversations_with_tools_share_nothing(start, upstream, streams):
    upstream.reply = agent
    proxy = start(system="{retrieval: {k: 2}}")
    talks = [converse(proxy.client, *pair) for pair in zip(SECRETS, streams, strict=True)]
    *_, answers = zip(*talks, strict=True)

    assert answers == ("I see quillwort", "I see zinnober")
    for turn, (own, other) in enumerate([SECRETS.items(), reversed(SECRETS.items())]):
        bodies = upstream.bodies[turn::2]
        assert len(bodies) == 9
        assert not any(word in json.dumps(bodies) for word in other)
        for body in bodies:
            assert (body["messages"][0], body["tools"]) == (SYSTEM, TOOLS)
            assert bool(body.get("stream")) == streams[turn]
            assert_paired(body["messages"])
            assert "[Memory]" not in json.dumps(body["messages"][:-1])
        # The tool's result has left the window, and only memory brings it back.
        assert f"tool: The locker code is {own[1]}." in notes_in(bodies[-1])
        assert "The locker code is" not in json.dumps(bodies[-1]["messages"][:-1])
    proxy.stop()
    found = proxy.costs.metrics()
    assert [found[name] for name in ("requests", "conversations", "input_tokens")] == [18, 2, 1800]
    assert 200 < found["window_tokens"] <= 256


def test_a_store_is_read_before_it_is_told_the_question(start):
    proxy = start()
    first = [SYSTEM, user("one")]
    proxy.ask(*first)
    proxy.ask(
        *first, calling(call("a", "find", n=1), call("b", "list")), result("b", "two"), result("a", "three")
    )
    calls = (Call("find", '{"n": 1}'), Call("list", "{}"))
    (spy,) = SPIES
    assert spy.seen == [
        Query("one", role="user"),
        Event("one", "0", "user"),
        Event(f"{calls[0].text}\n{calls[1].text}", "1", "assistant", calls=calls),
        Event("two", "2", "tool", tool="list"),
        Query("three", role="tool"),
        Event("three", "3", "tool", tool="find"),
    ]


def test_retries_edits_and_branches_each_get_their_own_history(start, upstream):
    proxy = start()

    def told(*texts):
        proxy.ask(*((user, assistant)[index % 2](text) for index, text in enumerate(texts)))
        return notes_in(upstream.bodies[-1])[0].split()[1:]

    assert told("a") == []
    assert told("a", "b", "c") == ["a", "b"]
    assert told("a", "b", "c") == ["a", "b"]
    assert (len(SPIES), len(SPIES[0].seen)) == (1, 5)  # the retry neither read nor wrote
    assert told("a", "b", "x") == ["a", "b"]
    assert told("a", "b", "c", "d", "e") == ["a", "b", "c", "d"]
    assert told("a", "b", "x", "y", "z") == ["a", "b", "x", "y"]
    assert len(SPIES) == 2
    assert told("A", "b", "c", "d", "e", "f", "g") == ["A", "b", "c", "d", "e", "f"]
    assert told("a", "b", "c") == ["a", "b"]
    proxy.ask(user("a"), assistant("b"), user("c"), user("more"))
    assert notes_in(upstream.bodies[-1]) == ["told: a b c"]


@pytest.mark.parametrize(
    "other",
    [{"key": "sk-other"}, {"model": "n"}, {"user": "u"}, {"tools": TOOLS}, {"messages": [SYSTEM, user("a")]}],
)
def test_the_same_words_from_another_caller_are_another_conversation(start, other):
    proxy = start()
    proxy.ask(user("a"))
    proxy.ask(user("a"), temperature=1)
    assert len(SPIES) == 1
    proxy.ask(user("a"), **other)
    assert len(SPIES) == 2


def test_conversations_at_once_keep_to_themselves(start, upstream):
    proxy = start(max_conversations=16)

    def talk(name):
        messages = [user("hello")]
        for _ in range(5):
            proxy.ask(*messages)
            messages += [assistant("ok"), user(name)]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(talk, "ABCDEF"))
    assert len(upstream.bodies) == 30
    for body in upstream.bodies:
        assert notes_in(body)[0].split()[1:] == [each["content"] for each in body["messages"][:-1]]


def test_the_least_recent_is_closed_and_is_rebuilt_if_it_returns(start, upstream):
    proxy = start(max_conversations=2)
    for text in "abac":
        proxy.ask(user(text))
    eventually(lambda: SPIES[1].closed, 10)
    assert [spy.closed for spy in SPIES] == [False, True, False]
    proxy.ask(user("b"), assistant("ok"), user("again"))
    assert notes_in(upstream.bodies[-1]) == ["told: b ok"]
    proxy.stop()
    assert all(spy.closed for spy in SPIES)
    assert [proxy.costs.metrics()[name] for name in ("evictions", "rebuilds")] == [2, 1]


def test_a_slow_memory_model_holds_up_only_its_own_conversation(start, upstream):
    go = threading.Event()
    upstream.reply = lambda body: ("memory: slow" not in json.dumps(body) or go.wait(20)) and completion()
    proxy = start(system=ASKING, max_conversations=2)
    with ThreadPoolExecutor(2) as pool:
        slow = [pool.submit(proxy.ask, user("slow 1"))]
        eventually(lambda: upstream.open == 1, 10)
        proxy.ask(user("quick"), timeout=10)
        slow.append(pool.submit(proxy.ask, user("slow 2")))
        eventually(lambda: upstream.open == 2, 10)
        with pytest.raises(openai.RateLimitError, match="all 2 conversations are busy"):
            proxy.ask(user("third"))
        go.set()
        assert [each.result().choices[0].message.content for each in slow] == ["ok", "ok"]


def test_a_failed_store_is_an_error_and_is_not_used_again(start, upstream):
    proxy = start()
    proxy.ask(user("a"))
    for _ in range(2):
        with pytest.raises(openai.InternalServerError, match="the index is corrupt"):
            proxy.ask(user("a"), assistant("b"), user("break"))
    proxy.ask(user("a"), assistant("b"), user("c"))
    assert [notes_in(body) for body in upstream.bodies] == [["told:"], ["told: a b"]]
    eventually(lambda: [spy.closed for spy in SPIES] == [True, True, False], 10)


def test_the_memory_model_is_the_requests_own_and_is_metered(start, upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-environment")
    upstream.reply = lambda body: completion("a hint", usage=(7, 3))
    proxy = start(system=ASKING, budget="{window: 256, read_model_tokens: 2}")
    proxy.ask(user("a"), model="big", key="sk-first")
    proxy.http.post("chat/completions", json={"model": "small", "messages": [user("a")]})
    assert [body["model"] for body in upstream.bodies] == ["big", "big", "small", "small"]
    assert upstream.keys == ["Bearer sk-first", "Bearer sk-first", "Bearer none", None]
    assert notes_in(upstream.bodies[1]) == ["a hint"]
    found = proxy.costs.metrics()
    assert (found["memory_requests"], found["memory_input_tokens"], found["input_tokens"]) == (2, 14, 14)
    assert found["memory_model_tokens"] == 2 * found["read_model_tokens"] > 0
    assert [breach.split(":")[0] for breach in proxy.costs.breaches()] == ["read_model_tokens"]

    upstream.reply = lambda body: error(401)
    with pytest.raises(openai.InternalServerError, match="HTTP 401: the key was refused"):
        proxy.ask(user("b"))


def test_a_named_memory_model_never_gets_the_clients_key(start, upstream, model_folder, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-memory")
    with serving(lambda body: completion("from afar")) as other:
        model = {"name": "helper", "url": other.url, "key_env": "MY_KEY"}
        start(system=json.dumps({ASKING: {"memory_model": model}})).ask(user("a"))
    assert (other.keys, other.bodies[0]["model"]) == (["Bearer sk-memory"], "helper")
    assert [notes_in(body) for body in upstream.bodies] == [["from afar"]]


def test_a_local_memory_model_is_loaded_once_for_all_conversations(start, upstream, model_folder):
    with mock.patch.object(LocalReader, "load", wraps=LocalReader.load) as load:
        proxy = start(system=json.dumps({ASKING: {"memory_model": str(model_folder)}}))
        proxy.ask(user("a"))
        proxy.ask(user("b"))
    assert (load.call_count, len(upstream.bodies)) == (1, 2)
    assert proxy.costs.metrics()["memory_model_tokens"] > 0


def test_notes_are_cut_to_the_budget_and_writing_is_judged_at_the_end(start, upstream):
    system = "{both: {stores: [tests.plugins:Everything, tests.plugins:Talkative]}}"
    proxy = start(
        system=system, budget="{window: 256, read_tokens: 10, write_tokens: 0.01, external_bytes: 99}"
    )
    proxy.ask(user(FILLER), assistant("ok"), user("and?"))
    first, cut = notes_in(upstream.bodies[-1])
    assert (first, FILLER.startswith(cut), len(cut) < 40) == ("ok", True, True)
    proxy.stop()
    assert [breach.split(":")[0] for breach in proxy.costs.breaches()] == ["external_bytes", "write_tokens"]
    assert [proxy.costs.metrics()[name] for name in ("note_tokens", "reads_cut")] == [10, 1]
