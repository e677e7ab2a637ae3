"""Histories that overlap while they wait for an endpoint."""

import threading
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from memhorizon.backends.models.local import LocalSession
from memhorizon.core.process.turns import Turns
from memhorizon.core.reader import Completion
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.runner.exclusive_stores import may_collide
from memhorizon.tasks.runner.overlap.histories import play_overlapping
from memhorizon.tasks.runner.overlap.store_clock import StoreClock
from tests.datafiles import longmemeval, write
from tests.plugins import Talkative
from tests.server import completion, serving


@pytest.mark.parametrize("room", [1, 5])
def test_one_history_computes_at_a_time_and_as_many_are_open_as_the_server_has_room_for(room):
    turns, computing, is_open, seen = Turns(), set(), set(), []
    together = threading.Barrier(room, timeout=30)

    def play(index, turn):
        is_open.add(index)
        for _ in range(3):
            computing.add(index)
            time.sleep(0.001)
            seen.append((len(computing), len(is_open)))
            computing.remove(index)
            with turn.paused():
                together.wait()
        is_open.remove(index)
        return index

    turns.set_room("server", room)
    with (job := turns.take(1)).held():
        assert play_overlapping(20, play, job, "server") == [*range(20)]
    assert tuple(map(max, zip(*seen, strict=True))) == (1, room) and turns.is_idle


def test_after_an_error_no_more_histories_start():
    started = []
    with (job := Turns().take(1)).held(), pytest.raises(ZeroDivisionError):
        play_overlapping(100, lambda index, _: started.append(index) or 1 / (index - 2), job, "server")
    assert started == [0, 1, 2]


def test_a_store_is_timed_by_its_replies_latency_and_its_threads_overlap():
    clock, together = StoreClock(), threading.Barrier(2, timeout=30)
    start = clock.now()
    clock.time_call(lambda: Completion("", seconds=1000))

    def call(seconds):
        clock.time_call(lambda: together.wait() + 1 and Completion("", seconds=seconds))

    threads = [threading.Thread(target=call, args=(seconds,)) for seconds in (3000, 2000)]
    for step in (threading.Thread.start, threading.Thread.join):
        [*map(step, threads)]
    assert clock.now() - start == pytest.approx(4000, abs=100)


def test_a_local_reader_s_stores_overlap_with_one_kv_cache_at_a_time_and_the_same_samples(suite, monkeypatch):
    def reply(body):
        time.sleep(0.05)
        return completion(body["messages"][-1]["content"][-300:-200])

    def in_use(session, *_):
        sessions.append(session)
        return answer(session, *_)

    sessions, answer, found = [], LocalSession.answer, {}
    monkeypatch.setattr(LocalSession, "answer", in_use)
    suite["budget"] = {"window": 256, "read_tokens": 64, "write_tokens": 128}
    suite["benchmarks"] = [
        {"longmemeval": {"samples": 4, "distances": [1, 2], "tracks": ["answers"], "timings": 0}}
    ]
    for level in (1, 8):
        with serving(reply) as server:
            model = {"name": "m", "url": server.url, "concurrency": level}
            jobs = make_plan(load_suite(suite | {"systems": [{"compaction": {"memory_model": model}}]})).jobs
            found[level] = run_job(next(job for job in jobs if job.system.stores)).samples
        assert (server.most_open > 1) == (level > 1)
    assert found[1] == found[8] and any(sample.notes for sample in found[1])
    changes = sum(one is not other for one, other in pairwise(sessions))
    assert changes == len({*map(id, sessions)}) - 1


@pytest.mark.parametrize("fixed", [False, True])
def test_a_plug_in_overlaps_unless_it_keeps_its_state_at_a_fixed_path(suite, tmp_path, fixed):
    said = [[[{"role": "user", "content": f"Fact {n}.{at}"} for at in range(3)], [], []] for n in range(6)]
    data = write(tmp_path / "data", *(longmemeval(f"q{n}", haystack_sessions=s) for n, s in enumerate(said)))
    with serving(lambda body: time.sleep(0.05) or completion(body["messages"][-1]["content"][:8])) as server:
        suite["model"] = {"name": "m", "url": server.url, "tokenizer": suite["model"]}
        suite["systems"] = [{"tests.plugins:Echoing": {"path": str(tmp_path / "one") if fixed else ""}}]
        suite |= {
            "budget": "large",
            "benchmarks": [{"longmemeval": {"data": str(data), "tracks": ["answers"]}}],
        }
        samples = run_job(make_plan(load_suite(suite)).jobs[0]).samples
    assert [sample.notes for sample in samples] == [f"Fact {n}.0\nFact {n}.1\nFact {n}.2\n" for n in range(6)]
    assert (server.most_open == 1) == fixed


@pytest.mark.parametrize(
    ("attributes", "collides"),
    [
        *(
            ({"where": text}, True)
            for text in ("data/index", "notes.log", "sqlite:///a.db", "localhost:6333")
        ),
        ({"persist_dir": "chroma"}, True),
        ({"port": 6333}, True),
        ({"config": {"store": {"at": "/data/x"}}}, True),
        ({"search": "bm25", "prompt": "Sum it up. Be brief.", "k": 3, "direction": "up", "notes": []}, False),
    ],
)
def test_the_signs_of_state_at_a_fixed_place(tmp_path, attributes, collides):
    vars(store := Talkative()).update(attributes, own=tmp_path / "index")
    assert may_collide(store, SimpleNamespace(folder=tmp_path)) == collides
