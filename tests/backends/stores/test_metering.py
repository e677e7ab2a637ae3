"""The metering endpoint, as the official client sees it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import jsonschema
import openai
import pytest
import torch

from memhorizon.backends.models.embedder import Embedder
from memhorizon.backends.models.files import locate_model
from memhorizon.backends.stores.metering.endpoint import ABANDONED, UNANSWERED, MeteringEndpoint
from memhorizon.backends.stores.metering.wire import PARSE_FAILURES
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.meter import Meter
from memhorizon.core.reply_format import ReplyFormat
from memhorizon.core.tools import Call, Tool
from tests import tiny
from tests.scripted import ScriptedReader, lent

HELLO = [{"role": "user", "content": "hello there"}]
SCHEMA = {
    "type": "object",
    "properties": {"pet": {"$ref": "#/$defs/Pet"}},
    "required": ["pet"],
    "additionalProperties": False,
    "$defs": {"Pet": {"enum": ["cat", "dog"]}},
}
AS_SCHEMA = {"type": "json_schema", "json_schema": {"name": "pet", "schema": SCHEMA, "strict": True}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("feed", "walk")]


@pytest.fixture
def opened():
    endpoints = []

    def open_one(services, **options):
        endpoints.append(endpoint := MeteringEndpoint(services, **{"reply_tokens": 90} | options))
        return endpoint, openai.OpenAI(base_url=endpoint.url, api_key=endpoint.key)

    yield open_one
    for endpoint in endpoints:
        endpoint.close()


def chat(client, **options):
    return client.chat.completions.create(**{"model": "any", "messages": HELLO} | options)


def test_requests_are_answered_and_counted_in_the_callers_thread(opened):
    threads = set()
    services = lent(ScriptedReader(write=lambda _: threads.add(threading.current_thread()) or "the cat"))
    endpoint, client = opened(services)
    with ThreadPoolExecutor(8) as pool:
        replies = endpoint.call(lambda: list(pool.map(lambda _: chat(client), range(8))))
    assert [reply.choices[0].message.content for reply in replies] == ["the cat"] * 8
    assert threads == {threading.current_thread()}
    encode = tiny.tokenizer().encode
    assert services.model_tokens == 8 * (len(encode("hello there")) + len(encode("the cat")))
    assert services.declared_tokens == 0
    chunks = endpoint.call(lambda: list(chat(client, stream=True)))
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == "the cat"


def test_a_local_model_is_held_to_the_format(opened):
    endpoint, client = opened(lent(tiny.reader()))
    reply = endpoint.call(lambda: chat(client, response_format=AS_SCHEMA, max_tokens=16_000)).choices[0]
    jsonschema.validate(json.loads(reply.message.content), SCHEMA)
    assert reply.finish_reason == "stop"

    walk = {"type": "function", "function": {"name": "walk"}}
    message = endpoint.call(lambda: chat(client, tools=TOOLS, tool_choice=walk)).choices[0].message
    assert {call.function.name for call in message.tool_calls} == {"walk"}
    jsonschema.validate(json.loads(message.tool_calls[0].function.arguments), SCHEMA)

    reply = endpoint.call(lambda: chat(client, response_format={"type": "json_object"})).choices[0]
    assert reply.message.content.startswith("{")


def test_a_reply_that_was_cut_keeps_its_whole_calls():
    form = ReplyFormat(tools=(Tool("feed", "", "{}"),))
    cut = '{"tool_calls": [ {"name": "feed", "arguments": {"a": 1}},\n{"name": "feed", "arguments": {}}, {"na'
    assert form.parse(cut) == ("", (Call("feed", '{"a": 1}'), Call("feed", "{}")))
    assert form.parse('{"content": "no"}') == ("no", ())


def test_a_reply_in_the_wrong_format_is_a_fault(opened):
    endpoint, client = opened(lent(ScriptedReader(write=lambda _: "no"), meter=(meter := Meter())))
    for options in ({}, {"tools": TOOLS}, {"response_format": AS_SCHEMA}):
        endpoint.call(lambda options=options: chat(client, **options))
    endpoint.call(lambda: chat(client, tools=TOOLS, tool_choice="required"))
    assert meter.faults == {PARSE_FAILURES: 2}


def test_a_failure_of_the_model_is_raised_though_the_product_hides_it(opened):
    def fail(_):
        raise ServiceError("over max_cost")

    endpoint, client = opened(lent(reader := ScriptedReader(write=fail)))

    def product():
        for _ in range(3):
            with suppress(openai.OpenAIError):
                chat(client)

    with pytest.raises(ServiceError, match="over max_cost"):
        endpoint.call(product)
    assert len(reader.prompts) == 1


@pytest.mark.parametrize(
    ("send", "message"),
    [
        (lambda client: chat(client, n=2), "n: input should be 1"),
        (lambda client: chat(client, messages=[]), "messages: list should have at least 1"),
        (lambda client: client.responses.create(model="m", input="a"), "/v1/responses; use"),
        (lambda client: client.embeddings.create(model="m", input="a"), "give its store an embedding_model"),
    ],
)
def test_a_request_that_cannot_be_answered_says_why(opened, send, message):
    endpoint, client = opened(lent())
    with pytest.raises(InputError, match=message):
        endpoint.call(lambda: send(client))


def test_another_historys_key_is_refused(opened):
    (first, _), (second, _) = opened(services := lent()), opened(lent())
    with pytest.raises(openai.AuthenticationError):
        first.call(lambda: chat(openai.OpenAI(base_url=first.url, api_key=second.key)))
    assert services.model_tokens == 0


def test_a_request_between_calls_waits_for_the_next():
    services = lent(ScriptedReader(write=lambda _: "late"), meter=(meter := Meter()))
    with ThreadPoolExecutor() as pool:
        with closing(MeteringEndpoint(services, reply_tokens=8)) as endpoint:
            client = openai.OpenAI(base_url=endpoint.url, api_key=endpoint.key, max_retries=0)
            with pytest.raises(openai.APITimeoutError):
                chat(client, timeout=httpx.Timeout(30, read=0.05))
            assert services.model_tokens == 0
            assert endpoint.call(pool.submit(chat, client).result).choices[0].message.content == "late"
            last = pool.submit(chat, client)
            while not (waiting := endpoint._relay._queue.get()):  # until it has arrived
                pass
            endpoint._relay._queue.put(waiting)
        assert isinstance(last.exception(), openai.BadRequestError)
    assert meter.faults == {ABANDONED: 1, UNANSWERED: 1}


def test_a_product_that_hangs_times_out(opened):
    endpoint, _ = opened(lent())
    with pytest.raises(ServiceError, match="did not answer"):
        endpoint.call((release := threading.Event()).wait, timeout=0.01)
    release.set()


def test_a_replay_asks_no_model(opened):
    services = lent(reader := ScriptedReader(write=lambda _: '{"pet": "cat"}'))
    services.start_recording()
    endpoint, client = opened(services)
    endpoint.call(lambda: chat(client, response_format=AS_SCHEMA))
    spent = services.model_tokens
    assert spent > len(tiny.tokenizer().encode(json.dumps(SCHEMA)))
    with services.in_mode("replay"):
        again = endpoint.call(lambda: chat(client, response_format=AS_SCHEMA))
    assert again.choices[0].message.content == '{"pet": "cat"}'
    assert (services.model_tokens, len(reader.prompts)) == (spent, 1)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}])  # the client's default is base64
def test_embeddings_are_the_embedders(opened, options, embedder_folder):
    services = lent(meter=(meter := Meter()))
    name, texts = "tiny", ["the cat", "a dog"]
    services._embedder = Embedder({name: locate_model(str(embedder_folder), None, embedder_folder)})
    endpoint, client = opened(services, embedding_model=name)
    reply = endpoint.call(lambda: client.embeddings.create(model="any", input=texts, **options))
    expected = services._embedder.embed(name, texts)
    assert torch.allclose(torch.tensor([row.embedding for row in reply.data]), expected.outputs)
    assert meter.embedded_tokens == expected.tokens
