"""Tokens that a server hides: reasoning, its cache, and the part of a prompt that it did not read."""

import json

import pytest

from memhorizon.backends.models.endpoint.reader import LOST_REPLIES, EndpointReader
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.core.errors import ServiceError
from memhorizon.core.suite.endpoint import Endpoint
from tests import tiny
from tests.backends.models.endpoint.sending import ACT, ASK, connected, send, with_usage
from tests.server import completion, error, in_turn, serving

PRICES = {"input_price": 10**6, "cached_input_price": 10**5, "output_price": 10**7}  # 1, 0.1 and 10 a token
COUNTS = {"prompt_tokens": 90, "completion_tokens": 5}


def complete(reply, prompts=("a",), **options):
    with serving(reply) as server, connected(Endpoint("m", server.url, **options)) as (endpoint, _):
        reader = EndpointReader(endpoint, tiny.tokenizer())
        found = [reader.complete(prompt, 16) for prompt in prompts]
    return found, endpoint.meter, [body["max_tokens"] for body in server.bodies]


@pytest.mark.parametrize(
    ("usage", "output", "cached"),
    [
        (COUNTS, 5, None),
        (COUNTS | {"total_tokens": 395}, 305, None),
        (COUNTS | {"completion_tokens_details": {"reasoning_tokens": 300}}, 305, None),
        (COUNTS | {"total_tokens": 95, "completion_tokens_details": {"reasoning_tokens": 3}}, 5, None),
        ({"prompt_tokens": "90", "completion_tokens": None, "total_tokens": 95.0}, 5, None),
        (COUNTS | {"prompt_tokens_details": {"cached_tokens": 80}}, 5, 80),
        (COUNTS | {"prompt_tokens_details": {"cached_tokens": 0}}, 5, 0),
        (COUNTS | {"prompt_tokens_details": None, "prompt_cache_hit_tokens": 80}, 5, 80),
        ({"input_tokens": 10, "cache_read_input_tokens": 80, "output_tokens": 5}, 5, 80),
    ],
)
def test_usage_is_metered_and_priced(usage, output, cached):
    with serving(in_turn(with_usage(completion(), **usage))) as server:
        _, meter, spent = send(server, **PRICES)
    assert (meter.input_tokens, meter.output_tokens, meter.cached_input_tokens) == (90, output, cached)
    assert spent == pytest.approx(90 - 0.9 * (cached or 0) + 10 * output)
    assert not meter.tallies


@pytest.mark.parametrize("usage", [None, (0, 0)])
@pytest.mark.parametrize(
    "message", [{"text": f"<think>{'word ' * 200}</think>ok"}, {"reasoning_content": "word " * 200}]
)
def test_without_usage_reasoning_is_still_charged(usage, message):
    with serving(in_turn(completion(usage=usage, **message))) as server:
        _, meter, _ = send(server)
    assert (meter.input_tokens, list(meter.tallies.values())) == (ASK.tokens, [1])
    assert 200 <= meter.output_tokens <= 400


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("hidden", [3000, 8000])
def test_the_cap_holds_with_reasoning_that_no_limit_bounds(hidden, concurrency):
    # Requests drafted after the first reply also reserve reasoning_tokens. With few, that changes no total.
    limits = {"max_tokens": 100, "reasoning_tokens": 200, "concurrency": concurrency}
    with serving(in_turn(with_usage(completion(), **COUNTS, total_tokens=90 + hidden))) as server:
        found, _, spent = send(server, [ASK] * 40, 0.1, input_price=0, output_price=10, **limits)
    assert spent == pytest.approx(hidden / 10**5 * len(server.bodies))
    assert 0.06 <= spent <= 0.1
    assert {reply.status for reply in found} == {None, "capped"}


def thinker(cut, whole):
    def reply(body):
        limit = body["max_tokens"]
        if limit < 300:
            return completion(finish="length", usage=(9, limit), **cut)
        return completion(usage=(9, 300), **whole)

    return reply


THOUGHT = "Okay, so which of the files is meant here?"


@pytest.mark.parametrize(
    ("cut", "whole"),
    [
        ({"text": ""}, {"text": "pets"}),
        ({"text": None, "reasoning": THOUGHT}, {"text": "pets", "reasoning": THOUGHT}),
        ({"text": f"<think>{THOUGHT}"}, {"text": f"<think>{THOUGHT}</think>pets"}),
        ({"text": THOUGHT}, {"text": f"{THOUGHT}</think>pets"}),
        ({"text": "<think>Hm.</think>pe", "reasoning": THOUGHT}, {"text": "pets"}),
    ],
)
def test_a_store_gets_room_for_reasoning_and_is_charged_for_it(cut, whole):
    found, meter, limits = complete(thinker(cut, whole), "ab")
    assert [(each.text, each.cut, each.tokens) for each in found] == [("pets", False, 300)] * 2
    checks = [4112] if cut == {"text": THOUGHT} else []  # only a diagnostic shows that it is a thought
    assert (limits, meter.output_tokens) == ([16, *checks, 4112, 4112], 616)


def test_a_cut_thought_in_any_words_is_not_stored():
    thought = "First, find the facts.\nMaybe Ada lives in Paris.\nWait"
    found, meter, limits = complete(thinker({"text": thought}, {"text": f"{thought}</think>pets"}), "ab")
    assert [each.text for each in found] == ["pets"] * 2
    assert (limits, meter.aside_output_tokens) == ([16, 4112, 4112, 4112], 300)


def test_a_limit_that_is_reported_as_an_error_gets_room_for_reasoning_too():
    cut = error(400, "Could not finish the message because max_tokens or model output limit was reached.")
    (found,), meter, limits = complete(in_turn(cut, completion("pets", usage=(9, 300))))
    assert (found.text, limits, meter.output_tokens) == ("pets", [16, 4112], 316)


@pytest.mark.parametrize(("start", "limits"), [("Ann likes", [16, 4112]), ("We need to buy", [16, 4112])])
def test_a_model_that_does_not_reason_keeps_the_stores_limit(start, limits):
    (found,), _, sent = complete(thinker({"text": start}, {"text": f"{start} tea."}))
    assert (found.text, found.cut, sent) == (start, True, limits)


@pytest.mark.parametrize("text", ["", THOUGHT, f"<think>{THOUGHT}"])
def test_a_thought_that_never_ends_is_not_stored(text):
    with pytest.raises(ServiceError, match="raise reasoning_tokens"):
        complete(thinker({"text": text}, {}), reasoning_tokens=100)


def test_a_rare_refusal_is_counted_and_frequent_ones_stop_the_job():
    def reply(body):
        return completion("", "content_filter") if body["messages"][0]["content"] == "x" else completion()

    found, meter, _ = complete(reply, "aaxaa")
    assert ([each.text for each in found], meter.faults) == (["ok", "ok", "", "ok", "ok"], {LOST_REPLIES: 1})
    for prompts in ("x", "axax"):
        with pytest.raises(ServiceError, match="was refused"):
            complete(reply, prompts)


def counting(context, kept):
    """A server with a token for each word, which keeps only so many of a prompt that does not fit."""

    def reply(body):
        words = sum(len(message["content"].split()) for message in body["messages"])
        return completion(usage=(words if words <= context else kept, 1))

    return reply


@pytest.mark.parametrize(
    ("context", "kept", "words", "ours", "status", "checks"),
    [
        (4096, 2050, 4200, 4000, "truncated", 1),
        (2048, 1026, 2100, 2100, "truncated", 1),
        (2048, 2048, 2300, 2300, "truncated", 1),
        (10_000, 5002, 10_100, 9000, "truncated", 1),
        (4096, 2050, 2050, 2400, None, 3),  # a count that only looks like a limit
        (4096, 2050, 4090, 12_000, None, 1),  # a script on which our tokenizer spends more
        (8192, 4098, 6500, 8000, None, 0),
        (4096, 2050, 4000, 4100, None, 0),
        (4096, 4096, 4300, 4300, "truncated", 1),
        (2048, 2048, 2100, 2100, "truncated", 1),
    ],
)
def test_a_cut_prompt_is_told_from_another_tokenizer(context, kept, words, ours, status, checks):
    request = Request([{"role": "user", "content": "a " * words}], ours)
    with serving(counting(context, kept)) as server:
        found, meter, _ = send(server, [request] * 3, concurrency=1)
    assert {reply.status for reply in found} == {status}
    assert meter.input_tokens == 3 * (kept if status else words)  # the check is no cost of the system
    assert len(server.bodies) == 3 + checks


@pytest.mark.parametrize(
    ("context", "kept", "words", "ours", "status"),
    [
        (6144, 6000, 8000, 8000, "truncated"),
        (512, 258, 600, 600, "truncated"),
        (4096, 4096, 4400, 3900, "truncated"),
        (8192, 4098, 6500, 7200, None),
    ],
)
def test_ollamas_cuts_are_found_at_any_length(context, kept, words, ours, status):
    def ollama(body):
        code, reply = counting(context, kept)(body)
        return code, reply | {"system_fingerprint": "fp_ollama"}

    growing = [Request([{"role": "user", "content": "a " * (words + n)}], ours + n) for n in (0, 100, 200)]
    with serving(ollama) as server:
        found, _, _ = send(server, growing, concurrency=1)
    assert {reply.status for reply in found} == {status} and len(server.bodies) == 3 + 1


def test_a_stores_text_that_only_sounds_like_a_thought_is_paid_for_once():
    def reply(body):
        if body["max_tokens"] > 100:
            return completion("The user asks about tea, and likes it green.", usage=(3, 30))
        return completion("The user asks about tea, and", finish="length", usage=(3, 20))

    request = Request([{"role": "user", "content": "Sum up."}], 3, max_tokens=20)
    with serving(reply) as server:
        found, meter, _ = send(server, [request] * 5, concurrency=1)
    assert {reply.text for reply in found} == {"The user asks about tea, and"}
    assert (meter.output_tokens, len(server.bodies)) == (5 * 20, 5 + 1)


@pytest.mark.parametrize(("template_has_tools", "calls"), [(False, 1), (True, 0)])
def test_tools_that_a_template_drops_go_in_the_prompt(template_has_tools, calls):
    def reply(body):
        said = " ".join(message["content"] for message in body["messages"])
        read = said + json.dumps(body.get("tools", "")) * template_has_tools
        text = '{"name": "unlock", "arguments": {}}' if "unlock" in said else "I would rather not."
        return completion(text, usage=(10 + len(read) // 4, 9))

    with serving(reply) as server:
        found, meter, _ = send(server, [ACT] * 3, concurrency=1)
    assert [len(reply.calls) for reply in found] == [calls] * 3
    assert (sum(meter.faults.values()), len(server.bodies)) == (3 * calls, 4 + 2 * calls)


def from_llama_cpp(response):
    return 200, response[1] | {"timings": {"predicted_n": 1}}


def test_a_call_that_was_cut_is_not_taken_for_reasoning():
    call = {"function": {"name": "unlock", "arguments": '{"pin":'}}
    with serving(in_turn(completion("", "length", (100, 40), tool_calls=[call]))) as server:
        found, _, _ = send(server, [ACT] * 2, max_tokens=40, concurrency=1)
    assert {reply.status for reply in found} == {"truncated"}
    assert [body["max_tokens"] for body in server.bodies] == [40, 40]


def test_a_full_context_is_not_taken_for_reasoning():
    with serving(in_turn(from_llama_cpp(completion("", "length", (511, 1))))) as server:
        (found,), _, _ = send(server)
    assert (found.status, len(server.bodies)) == ("truncated", 1) and "context was full" in found.detail


def test_llama_cpp_is_given_the_schema_without_which_it_writes_no_json():
    def reply(body):
        return from_llama_cpp(completion('{"a": 1}' if "schema" in body["response_format"] else "Hello!"))

    with serving(reply) as server:
        found, _, _ = send(server, [Request(ASK.messages, 5, as_json=True)] * 2, concurrency=1)
    assert ([each.text for each in found], len(server.bodies)) == (['{"a": 1}'] * 2, 3)
