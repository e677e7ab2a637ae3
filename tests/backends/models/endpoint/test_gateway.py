"""What the gateway sends, and in which order, as a mock server sees it."""

import errno
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.models.endpoint.gateway.journal import Journal
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.limits import concurrency, rate_limit
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.core.meter import Meter
from memhorizon.core.suite.endpoint import Endpoint
from tests.backends.models.endpoint.sending import ACT, ASK, KEY, connected, send
from tests.server import completion, error, in_turn, serving, tool_call

# A request costs 0.01, and might cost 0.02.
PRICED = {"input_price": 0, "output_price": 1000, "max_tokens": 20, "reasoning_tokens": 0}


def asking(*texts):
    return [Request([{"role": "user", "content": str(text)}], 1) for text in texts]


def asked(server):
    return [body["messages"][-1]["content"] for body in server.bodies]


def echo(body):
    return completion(body["messages"][-1]["content"][-20:])


def test_equal_requests_are_sent_once_and_each_job_is_charged():
    with serving(lambda body: time.sleep(0.05) or echo(body)) as server:
        spec = Endpoint("m", server.url, **PRICED)
        with Gateway([spec]) as gateway, ThreadPoolExecutor() as pool:
            jobs = [MeteredEndpoint(spec, Meter(), gateway.send, job) for job in "abc"]
            together = list(pool.map(lambda job: job.send(asking(1, 2, 1), 0), jobs[:2]))
            later = jobs[2].send([replace(request, aside=True) for request in asking(1, 2, 1)], 0)
    assert sorted(asked(server)) == ["1", "2"] and gateway.spent == pytest.approx(0.02)
    assert [[reply.text for reply in replies] for replies in (*together, later)] == [["1", "2", "1"]] * 3
    assert [(job.meter.output_tokens, job.meter.aside_output_tokens) for job in jobs] == [
        (30, 0),
        (30, 0),
        (0, 30),
    ]


@pytest.mark.parametrize("temperature", [0.7, None])
def test_a_model_that_samples_answers_each_request_and_a_rerun_gets_the_same(tmp_path, temperature):
    with serving(lambda _: completion(str(len(server.bodies)))) as server:
        spec, found = Endpoint("m", server.url, temperature=temperature, concurrency=1), []
        for order in ([("a", 0), ("a", 1), ("b", 0)], [("b", 0), ("a", 1), ("a", 0)]):
            with Gateway([spec], Journal(tmp_path / "journal")) as gateway:
                jobs = {job: MeteredEndpoint(spec, Meter(), gateway.send, job) for job in "ab"}
                found.append({at: [r.text for r in jobs[at[0]].send([ASK, ASK], at[1])] for at in order})
    assert found[0] == found[1] and sorted(t for texts in found[0].values() for t in texts) == list("123456")


def test_a_second_command_sends_only_what_has_no_reply(tmp_path):
    path, requests = tmp_path / "journal", [*asking(1, 2, 3), ACT]

    def reply(body):
        return tool_call("unlock", '{"pin": "7"}') if "tools" in body else echo(body)

    with serving(lambda body: error(500, KEY) if asked(server)[-1] == "2" else reply(body)) as server:
        spec = Endpoint("m", server.url, retries=0, concurrency=1, **PRICED)
        with connected(spec, Journal(path)) as (endpoint, _):
            first = endpoint.send(requests)
        path.write_bytes(path.read_bytes() + b'{"kind": "reply", "requ')  # as a kill may leave it
        server.reply, server.bodies[:] = reply, []
        for _ in range(2):
            with connected(spec, Journal(path)) as (endpoint, gateway):
                second = endpoint.send(requests)
    assert asked(server) == ["2"] and [each.status for each in first] == [None, "failed", None, None]
    assert second == [first[0], second[1], *first[2:]] and second[1].text == "2"
    assert (endpoint.meter.output_tokens, gateway.spent) == (40, pytest.approx(0.04))
    assert KEY not in path.read_text()


@pytest.mark.parametrize(("version", "sent"), [(None, 2), ("1", 1)])
def test_only_a_pinned_reply_is_taken_from_another_run(tmp_path, version, sent):
    with serving() as server:
        spec = Endpoint("m", server.url, version=version, **PRICED)
        for journal in (lambda: Journal(tmp_path / "a"), lambda: Journal(tmp_path / "b", [tmp_path / "a"])):
            with connected(spec, journal()) as (endpoint, gateway):
                endpoint.send([ASK])
    assert (len(server.bodies), endpoint.has_old_replies) == (sent, sent == 1)
    assert gateway.spent == pytest.approx(0.01 * (sent - 1))


def test_spend_is_on_disk_before_a_request_arrives_so_a_kill_cannot_lose_it(tmp_path):
    def copy_the_journal(_):
        (tmp_path / "at the kill").write_bytes((tmp_path / "journal").read_bytes())
        return completion()

    with serving(copy_the_journal) as server:
        spec = Endpoint("m", server.url, max_cost=0.045, concurrency=1, **PRICED)
        with connected(spec, Journal(tmp_path / "journal")) as (endpoint, _):
            endpoint.send(asking(1, 2))
        server.reply = echo
        with connected(spec, Journal(tmp_path / "at the kill")) as (endpoint, gateway):
            assert gateway.spent == pytest.approx(0.01 + 0.02)
            assert [reply.status for reply in endpoint.send(asking(1, 2))] == [None, "capped"]


def test_nothing_is_sent_that_the_journal_cannot_record(monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Journal, "append", full)
    with serving() as server, connected(Endpoint("m", server.url)) as (endpoint, gateway):
        assert {reply.status for reply in endpoint.send(asking(1, 2))} == {"failed"}
        with pytest.raises(OSError, match="No space"):
            gateway.check()
    assert server.bodies == []


def test_a_sweep_shares_one_cap_and_the_lowest_concurrency_and_a_judge_has_its_own_cap():
    with serving(lambda body: time.sleep(0.02) or echo(body)) as server:
        specs = [
            Endpoint("m", server.url, temperature=n, concurrency=2 + n, max_cost=0.105, **PRICED)
            for n in (0, 1)
        ]
        with Gateway(specs) as gateway, ThreadPoolExecutor() as pool:
            jobs = [MeteredEndpoint(spec, Meter(), gateway.send, str(spec.temperature)) for spec in specs]
            jobs.append(MeteredEndpoint(specs[0], Meter(), gateway.send, role="judge"))
            list(pool.map(lambda n: jobs[n].send(asking(*range(20 * n, 20 * n + 20))), range(3)))
    assert (jobs[0].cost + jobs[1].cost, jobs[2].cost) == pytest.approx((0.09, 0.09))
    assert (len(server.bodies), server.most_open) == (18, 2)


def test_one_job_s_failures_stop_no_other_job():
    with serving(lambda body: error(400) if "bad" in str(body) else echo(body)) as server:
        spec = Endpoint("m", server.url, concurrency=1)
        with Gateway([spec]) as gateway:
            bad, good = (MeteredEndpoint(spec, Meter(), gateway.send, job) for job in "ab")
            bad.send(asking(*(f"bad {n}" for n in range(20))))
            assert good.send(asking("good"))[0].text == "good"
    assert len(server.bodies) == 9


@pytest.mark.parametrize(("patience", "status"), [(0, "failed"), (60, None)])
def test_a_server_that_restarts_is_waited_for(patience, status):
    with (
        serving(in_turn(completion(), *[error(503)] * 10, completion())) as server,
        connected(Endpoint("m", server.url, retries=1), patience=patience) as (endpoint, _),
    ):
        assert [endpoint.send(asking(n))[0].status for n in range(2)] == [None, status]


def test_more_than_a_server_takes_is_found_out_without_losing_a_request():
    slots = threading.Semaphore(6)

    def reply(body):
        if not slots.acquire(blocking=False):
            return error(429)
        time.sleep(0.1)
        slots.release()
        return echo(body)

    with serving(reply) as server:
        found, meter, _ = send(server, asking(*range(60)), retries=3)
    assert [each.text for each in found] == [*map(str, range(60))]
    assert max(meter.request_loads) > 4 and len(meter.request_seconds) == len(meter.request_loads) == 60


def test_requests_a_minute_are_spread_evenly(monkeypatch):
    monkeypatch.setattr(rate_limit, "MINUTE", 1.0)
    with serving() as server:
        start = time.monotonic()
        send(server, asking(*range(6)), requests_per_minute=5)
    assert server.times[-1] - start >= 1


def test_a_prefix_is_sent_once_before_the_requests_that_share_it():
    cached, missed = set(), []

    def reply(body):
        prefix = body["messages"][0]["content"][:5000]
        missed.extend([prefix] * (prefix not in cached))
        time.sleep(0.05)
        cached.add(prefix)
        return echo(body)

    texts = [f"{history * 6000} question {n}" for n in range(6) for history in "abc"]
    with serving(reply) as server:
        found, _, _ = send(server, asking(*texts), concurrency=8)
    assert [each.text for each in found] == [text[-20:] for text in texts]
    assert len(missed) == 3 and server.most_open > 1


def test_headers_are_sent_and_a_secret_one_is_kept_nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", secret := "0123abcd4567")
    with serving(in_turn(error(400, f"no {secret}"), completion(f"yes {secret}"))) as server:
        spec = Endpoint(
            "m", server.url, headers={"X-Title": "nightly"}, header_env={"api-key": "GATEWAY_KEY"}
        )
        with connected(spec, Journal(tmp_path / "journal")) as (endpoint, _):
            replies = [endpoint.send(asking(n)) for n in range(2)]
    assert (server.headers[0]["X-Title"], server.headers[0]["api-key"]) == ("nightly", secret)
    assert secret not in repr([spec, replies]) + (tmp_path / "journal").read_text()


@pytest.mark.parametrize(
    "options", [{"tool_choice": "required"}, {"extra_body": {"tool_choice": "required"}}]
)
def test_tool_choice_goes_only_with_tools(options):
    with serving(lambda _: tool_call("unlock", "{}")) as server:
        send(server, [ASK, ACT], concurrency=1, **options)
    assert [body.get("tool_choice") for body in server.bodies] == [None, "required"]


def test_a_reply_that_never_ends_times_out():
    def trickle():
        for _ in range(1000):
            time.sleep(0.01)
            yield b" "

    with serving(lambda _: (200, trickle())) as server:
        assert send(server, timeout=0.1, retries=0)[0][0].detail == "it timed out"


def test_each_line_of_a_journal_is_json(tmp_path):
    with serving() as server, connected(Endpoint("m", server.url), Journal(tmp_path / "j")) as (endpoint, _):
        endpoint.send([ASK])
    lines = [*map(json.loads, (tmp_path / "j").read_text().splitlines())]
    assert [line["kind"] for line in lines] == ["sent", "ended", "reply"] and lines[1]["load"] == 1


def test_a_check_without_a_reply_is_a_gap_and_is_never_compared_with_a_later_one(tmp_path):
    long = Request([{"role": "user", "content": "word " * 2000}], 2000)

    def reply(body):
        is_check = "and so on" in body["messages"][0]["content"]
        return error(500) if is_check and is_down else completion("Paris", usage=(1300 + 30 * is_check, 5))

    with serving(reply) as server:
        found = []
        for is_down in (True, False):  # noqa: B007
            with connected(Endpoint("m", server.url, retries=0), Journal(tmp_path / "j")) as (endpoint, _):
                found += endpoint.send([long])
    assert [(each.status, each.text) for each in found] == [("failed", ""), (None, "Paris")]
    assert (len(server.bodies), endpoint.meter.input_tokens) == (4, 1300)


def test_a_prompt_that_was_too_long_is_sent_again_by_the_next_command(tmp_path):
    with serving(in_turn(error(400, "the maximum context length is 2 tokens"), completion())) as server:
        found = []
        for _ in range(2):
            with connected(Endpoint("m", server.url), Journal(tmp_path / "j")) as (endpoint, _):
                found += endpoint.send([ASK]) + endpoint.send([ASK])
    assert ([each.status for each in found], len(server.bodies)) == (["unsupported"] * 2 + [None] * 2, 2)


def test_the_next_command_starts_at_the_concurrency_that_was_found(tmp_path, monkeypatch):
    with serving() as server:
        spec = Endpoint("m", server.url)
        with monkeypatch.context() as patch:
            patch.setattr(concurrency, "START", 32)
            with connected(spec, Journal(tmp_path / "j")) as (endpoint, _):
                endpoint.send([ASK])
        with connected(spec, Journal(tmp_path / "j")) as (_, gateway):
            assert gateway.concurrency(spec) == 32


def test_a_reasoning_model_s_first_step_is_kept_when_the_cap_stops_its_second(tmp_path):
    def reply(body):
        return completion("", "length", (9, 20)) if body["max_tokens"] == 20 else completion("Paris")

    with serving(reply) as server:
        found = []
        for cap in (0.05, 0.05, 5):
            spec = Endpoint("m", server.url, max_cost=cap, **PRICED | {"reasoning_tokens": 100})
            with connected(spec, Journal(tmp_path / "j")) as (endpoint, _):
                found += endpoint.send([ASK])
    assert [each.status for each in found] == ["capped", "capped", None]
    assert ([body["max_tokens"] for body in server.bodies], endpoint.meter.output_tokens) == ([20, 120], 30)


def test_a_store_keeps_its_cut_reply_if_the_test_for_reasoning_times_out():
    release = threading.Event()
    with serving(
        lambda body: (body["max_tokens"] == 16 or release.wait(60)) and completion("On and", "length")
    ) as server:
        found, _, _ = send(server, [replace(ASK, max_tokens=16)] * 2, timeout=2, retries=0, concurrency=1)
        release.set()
    assert ([each.text for each in found], len(server.bodies)) == (["On and"] * 2, 3)


def test_a_check_for_dropped_tools_that_failed_is_made_again():
    def reply(body):
        as_text = "To call a tool" in str(body)
        if as_text and len(server.bodies) == 3:
            return error(500)
        return completion(
            '{"name": "unlock", "arguments": {}}' if as_text else "No.", usage=(90 if as_text else 20, 5)
        )

    with serving(reply) as server:
        found, _, _ = send(server, [ACT] * 2, retries=0, concurrency=1)
    assert [(each.status, len(each.calls)) for each in found] == [("failed", 0), (None, 1)]
