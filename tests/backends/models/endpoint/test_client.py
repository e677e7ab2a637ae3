import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from memhorizon.backends.models.endpoint.client import Client
from memhorizon.backends.models.endpoint.limits import throttle
from memhorizon.backends.models.endpoint.limits.spend_cap import Payer
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.core.suite.endpoint import Endpoint
from tests.backends.models.endpoint.sending import ASK, KEY, send
from tests.server import completion, error, in_turn, serving


@pytest.mark.parametrize(
    ("reply", "status", "attempts"),
    [
        (error(500), "failed", 3),
        (error(429), "failed", 3),
        (error(429, Retry_After="86400"), "failed", 1),
        (error(404), "failed", 1),
        (error(401), "failed", 1),
        ((200, "<html>"), "failed", 3),
        ((200, {"choices": []}), "failed", 3),
        (error(400, "This model's maximum context length is 8 tokens"), "unsupported", 1),
        (error(400, "stopped by the content filter"), "refused", 1),
        (completion(None, refusal="I will not."), "refused", 1),
        (completion("", "content_filter"), "refused", 1),
        (completion("It is Par", "length"), "truncated", 1),
        (completion(" "), "unclear", 1),
        (completion("<think>Paris, I think"), "truncated", 1),
        (completion("It is Par", "abort"), "failed", 1),
    ],
)
def test_a_fault_is_recorded_as_what_it_is(reply, status, attempts):
    with serving(in_turn(reply)) as server:
        (found,), meter, _ = send(server, retries=2)
    assert (found.status, len(server.bodies), meter.requests, meter.retries) == (
        status,
        attempts,
        attempts,
        attempts - 1,
    )
    assert meter.unanswered == (status == "failed")


@pytest.mark.parametrize("text", ["<think>Paris?\nNo.</think>\n\nRome.", "Paris? No.</think>Rome.", "Rome."])
def test_reasoning_is_no_part_of_the_answer(text):
    with serving(in_turn(completion(text))) as server:
        assert send(server)[0][0].text == "Rome."


def test_the_usual_key_goes_to_another_host_only_if_named():
    assert Endpoint("m", "https://api.openai.com/v1").key() == KEY
    assert Endpoint("m", "https://models.example/v1").key() == ""
    assert Endpoint("m", "https://models.example/v1", key_env="OPENAI_API_KEY").key() == KEY


def test_a_retry_succeeds_and_only_its_tokens_count():
    with serving(in_turn(error(503), error(429), completion("Paris", usage=(70, 3)))) as server:
        (found,), meter, spent = send(server, input_price=2.0, output_price=10.0)
    assert (found.text, found.status, meter.input_tokens, meter.output_tokens) == ("Paris", None, 70, 3)
    assert spent == pytest.approx(170e-6)
    assert server.keys == [f"Bearer {KEY}"] * 3
    assert {key: server.bodies[0][key] for key in ("model", "temperature")} == {
        "model": "m",
        "temperature": 0,
    }


@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_honoured(header):
    with serving(
        lambda _: error(429, Retry_After=header()) if len(server.bodies) == 1 else completion()
    ) as server:
        send(server)
    assert server.times[1] - server.times[0] >= 0.99


def test_a_request_that_times_out_fails_and_may_have_been_billed():
    release = threading.Event()
    with serving(lambda _: release.wait() and completion()) as server:
        (found,), _, spent = send(
            server, timeout=0.05, retries=1, input_price=0.0, output_price=1.0, max_tokens=500
        )
        release.set()
    assert (found.status, found.detail, spent) == ("failed", "it timed out", 2 * 500e-6)


def test_a_server_that_is_down_costs_nothing_and_is_given_up_on():
    with serving() as server:
        pass
    found, meter, spent = send(
        server, [ASK] * 50, retries=0, concurrency=1, input_price=1.0, output_price=1.0
    )
    assert ({reply.status for reply in found}, meter.requests, meter.unanswered, spent) == (
        {"failed"},
        8,
        50,
        0,
    )


def test_concurrency_is_reached_and_never_passed():
    together = threading.Barrier(3, timeout=30)
    with serving(lambda body: together.wait() + 1 and completion(body["messages"][0]["content"])) as server:
        found, _, _ = send(
            server, [Request([{"role": "user", "content": str(n)}], 1) for n in range(12)], concurrency=3
        )
    assert (server.most_open, [reply.text for reply in found]) == (3, [str(n) for n in range(12)])


def test_the_cap_is_never_passed_and_nearly_all_of_it_is_used():
    with serving(in_turn(completion(usage=(5, 40)))) as server:
        found, _, spent = send(
            server, [ASK] * 40, 1.0, input_price=0.0, output_price=1000.0, max_tokens=100, concurrency=8
        )
    # A request costs 0.04 and might cost 0.1, so the 24th is the first that could pass the cap.
    assert (len(server.bodies), spent) == (23, pytest.approx(0.92))
    assert [reply.status for reply in found].count("capped") == 17


@pytest.mark.parametrize(
    "reply", [error(401, f"Wrong key: {KEY[:9]}***"), error(500, f"Bearer {KEY}"), completion(KEY)]
)
def test_a_key_that_the_server_repeats_is_not_kept(reply):
    with serving(in_turn(reply)) as server:
        assert KEY[:9] not in repr(send(server, retries=0))


def test_a_named_delay_holds_for_every_request():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.6s"}]
    limited = (
        429,
        [{"error": {"code": 429, "message": "You exceeded your current quota", "details": details}}],
    )
    with serving(in_turn(limited, completion())) as server:
        found, _, _ = send(server, [ASK] * 2, retries=0, concurrency=1)
    assert [reply.status for reply in found] == ["failed", None]
    assert server.times[1] - server.times[0] >= 0.59


@pytest.mark.parametrize("message", ["Resource exhausted", 'Resource exhausted. "retryDelay": "0s"'])
def test_the_default_retries_outlast_a_limit_by_the_minute(monkeypatch, message):
    monkeypatch.undo()  # the real backoff, on a clock that waiting moves
    clock = SimpleNamespace(now=0.0, paused=0.0)

    def wait(seconds):
        clock.now = max(clock.now + seconds, clock.paused)

    with serving(lambda _: error(429, message) if clock.now < 60 else completion()) as server:
        limits = throttle.Throttle([spec := Endpoint("m", server.url)])
        monkeypatch.setattr(limits.closed, "wait", lambda timeout: wait(timeout))
        monkeypatch.setattr(limits, "pause", lambda seconds: setattr(clock, "paused", clock.now + seconds))
        assert Client(spec, limits).send(ASK, Payer())[0].text == "ok"


def test_extra_fields_are_sent():
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "low"}
    with serving() as server:
        send(server, extra_body=extra)
    assert server.bodies == [
        {"model": "m", "messages": ASK.messages, "max_tokens": 1024, "temperature": 0} | extra
    ]
