"""A worker's job process, with plain functions for jobs and no Dask."""

import ctypes
import os
import pickle
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import psutil
import pytest

from memhorizon.backends.worker.job_host import JobHost
from memhorizon.backends.worker.messages import Assignment
from memhorizon.backends.worker.payloads import WorkPickler, load_work
from memhorizon.core.process import heartbeat
from memhorizon.core.suite.limits import JobBounds
from tests.flows.commands import assert_gone, eventually

cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture
def worker(tmp_path):
    """`worker.ask` answers each request of a job, in a thread."""

    def forward(run, batch, on_result):
        threading.Thread(target=lambda: on_result(pickle.dumps(found.ask(pickle.loads(batch))))).start()

    def submit(function, group="", timeout=60, memory=None, run="run"):
        payload = WorkPickler([]).dumps(
            (lambda _, resources: function(resources), SimpleNamespace(with_files=id))
        )
        return pool.submit(host.run, Assignment(run, payload, JobBounds(timeout, memory), True, group))

    host = JobHost(str(tmp_path), forward)
    with ThreadPoolExecutor(16) as pool:
        yield (found := SimpleNamespace(submit=submit, ask=lambda batch: batch, host=host))
        host.end_run("run")
        host.main_process().stop()


def waits_for_a_reply(resources):
    with resources.turn.paused():
        return resources.send("question")


def sleeps(_):
    time.sleep(3600)


def holds_the_gil(_):
    re.match(r"(a+)+$", "a" * 99 + "b")


def deadlocks(_):
    threading.Event().wait()


def eats_memory(_):
    held = []
    for _ in range(200):
        held.append(b"x" * 10**7)
        time.sleep(0.01)


def segfaults(_):
    ctypes.string_at(0)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (sleeps, "no progress for 1 s"),
        (holds_the_gil, "no progress for 1 s"),
        (deadlocks, "no progress for 1 s"),
        (eats_memory, "and job_memory is 0.5 GB"),
        (segfaults, "Segmentation fault"),
    ],
)
def test_a_job_fails_alone_and_names_the_place(worker, fault, said):
    asked, answer = threading.Semaphore(0), threading.Event()
    worker.ask = lambda _: (asked.release(), answer.wait(60), "reply")[-1]
    others = [worker.submit(waits_for_a_reply, "sound", timeout=1) for _ in range(3)]
    assert all(asked.acquire(timeout=60) for _ in others)
    last = worker.submit(fault, "faulty", timeout=1 if "progress" in said else 60, memory=5 * 10**8).result(
        120
    )
    answer.set()
    assert said in (line := last.error.splitlines()[-1]) and re.search(rf"line \d+ in {fault.__name__}", line)
    assert [pickle.loads(other.result(60).result) for other in others] == ["reply"] * 3


def test_neither_a_slow_reply_nor_slow_progress_is_a_hang(worker):
    def works_slowly(resources):
        for _ in range(10):
            time.sleep(0.25)
            heartbeat.beat()
        with heartbeat.loading():
            time.sleep(1.5)
        return waits_for_a_reply(resources)

    worker.ask = lambda _: time.sleep(2) or "late"
    assert pickle.loads(worker.submit(works_slowly, timeout=1).result(60).result) == "late"


def test_a_system_that_keeps_hanging_does_not_take_the_night(worker):
    errors = [worker.submit(sleeps, "a", timeout=1).result(60).error for _ in range(3)]
    assert ["was not started" in error for error in errors] == [False, False, True] and "in sleeps" in errors[
        2
    ]
    assert worker.submit(waits_for_a_reply, "b").result(60).result


def test_a_job_whose_process_was_killed_once_runs_again(worker, tmp_path):
    def dies_once(_):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)
        return "done"

    outcome = worker.submit(dies_once).result(60)
    assert pickle.loads(outcome.result) == "done" and "was killed" in outcome.notes[0]


def test_the_end_of_a_run_ends_its_jobs_with_their_programs_and_files_and_spares_another_run(
    worker, tmp_path
):
    def starts_a_program(_):
        (Path(os.environ["MEMHORIZON_SCRATCH"]) / "index").touch()
        (tmp_path / "part").write_text(str(subprocess.Popen(["sleep", "3600"]).pid))
        (tmp_path / "part").rename(tmp_path / "pid")
        time.sleep(3600)

    ended = worker.submit(starts_a_program)
    program = psutil.Process(
        int(eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    )
    other = worker.submit(waits_for_a_reply, run="another")
    worker.host.end_run("run")
    assert ended.result(60).error == "its run was stopped" and other.result(60).result
    assert_gone([program])
    assert not list(tmp_path.rglob("index"))


def test_a_crash_leaves_no_program_running(worker, tmp_path):
    def starts_a_program_and_dies(_):
        (tmp_path / f"{subprocess.Popen(['sleep', '3600']).pid}.pid").touch()
        os.kill(os.getpid(), 9)

    assert "in each of 3 tries" in worker.submit(starts_a_program_and_dies).result(60).error
    pids = [int(path.stem) for path in tmp_path.glob("*.pid")]
    assert len(pids) == 3
    assert_gone([process for process in psutil.process_iter() if process.pid in pids])


def test_memory_that_forked_children_share_counts_once(worker):
    def forks(_):
        held = b"x" * 200_000_000
        for _ in range(8):
            if not os.fork():
                time.sleep(2.5)
                os._exit(0)
        time.sleep(2.5)
        return len(held)

    assert worker.submit(forks, memory=10**9).result(60).error is None


def test_a_new_process_is_checked_again_since_the_code_may_have_changed(worker, tmp_path):
    def check():
        return {
            "machine": "",
            "gpus": (),
            "problem": "it differs" if (tmp_path / "edited").exists() else None,
        }

    assert worker.host.check("run", cloudpickle.dumps(check))["problem"] is None
    (tmp_path / "edited").touch()
    assert worker.submit(waits_for_a_reply).result(60).result
    worker.submit(sleeps, "hangs", timeout=1).result(60)
    assert "it differs" in worker.submit(waits_for_a_reply).result(120).error


def test_a_script_s_class_is_defined_once_for_all_jobs():
    scope = {"__name__": "__main__"}
    exec("class Counting:\n    opened = 0", scope)
    pickler = WorkPickler([scope["Counting"]])
    first, second = (pickler.dumps((number, scope["Counting"])) for number in range(2))
    load_work(first)[1].opened += 1
    assert load_work(second)[1].opened == 1


def test_each_run_gets_its_own_definition_and_a_class_that_cannot_be_sent_stops_no_other():
    scope, payloads = {"__name__": "__main__", "threading": threading}, []
    exec("class Reading:\n    def k(self): return K\nclass Locked:\n    lock = threading.Lock()", scope)
    for scope["K"] in (1, 2, 1):
        payloads.append(WorkPickler([scope["Reading"], scope["Locked"]]).dumps(scope["Reading"]))
    found = [load_work(payload)().k() for payload in payloads]
    assert found == [1, 2, 1]
