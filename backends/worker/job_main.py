"""The program of a job process: it runs its worker's jobs in threads, and keeps their models loaded.

The worker sends ("run" or "call", number, payload), ("reply", number, result) and ("import", 0, None).
It gets back ("done", number, outcome) and ("ask", number, (job, batch)).
"""

import ctypes
import faulthandler
import gc
import importlib
import mmap
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from memhorizon.backends.models.job_resources import JobResources
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.backends.worker.messages import Outcome
from memhorizon.backends.worker.model_copies import ModelNotOnWorkerError, find_on_worker
from memhorizon.backends.worker.payloads import load_work
from memhorizon.core.process import heartbeat
from memhorizon.core.process.turns import Turns
from memhorizon.core.run.job import JobFailure
from memhorizon.core.run.versions import code_version

_IDLE_BEAT_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1


class JobServer:
    def __init__(self, connection: Connection, worker_folder: str) -> None:
        self._connection, self._locate = connection, partial(find_on_worker, worker_folder)
        self._models, self._turns = ModelCache(), Turns()
        self._asked: dict[int, Future[bytes]] = {}
        self._numbers = count()
        self._sending = threading.Lock()

    def serve(self) -> None:
        threading.Thread(target=self._beat_while_idle, daemon=True).start()
        with suppress(EOFError, OSError):
            while True:
                kind, number, content = self._connection.recv()
                if kind == "reply":
                    self._asked.pop(number).set_result(content)
                elif kind == "import":
                    _import_libraries()
                else:
                    threading.Thread(target=self._run, args=(kind, number, content), daemon=True).start()

    def _beat_while_idle(self) -> None:
        """Waiting for replies is no hang, however long it takes."""
        while True:
            time.sleep(_IDLE_BEAT_SECONDS)
            if self._turns.is_idle:
                heartbeat.beat()

    def _run(self, kind: str, number: int, payload: bytes) -> None:
        try:
            result = self._run_job(number, payload) if kind == "run" else pickle.loads(payload)()
            outcome = Outcome(cloudpickle.dumps(result))
        except ModelNotOnWorkerError as error:
            outcome = Outcome(missing=error.files)
        except BaseException as error:
            outcome = Outcome(error=JobFailure.of(error).error)
        self._send("done", number, outcome)

    def _run_job(self, number: int, payload: bytes) -> object:
        turn = self._turns.take(number)
        with turn.held():
            with heartbeat.loading():
                function, work = load_work(payload)
                work = work.with_files(self._locate)
            return function(work, JobResources(self._models, partial(self._ask, number), turn))

    def _ask(self, job: int, batch: object) -> Any:
        """Has the driver's gateway send a batch of requests."""
        number = next(self._numbers)
        reply = self._asked[number] = Future()
        self._send("ask", number, (job, pickle.dumps(batch)))
        return pickle.loads(reply.result())

    def _send(self, *message: object) -> None:
        with self._sending:
            self._connection.send(message)


def _import_libraries() -> None:
    gc.disable()  # it would scan the new modules again and again
    with suppress(Exception), heartbeat.loading():  # the worker's check reports what is wrong
        importlib.import_module("memhorizon.backends.worker.checks")
        code_version()
    gc.freeze()
    gc.enable()


def main(socket: int, counters: int, stacks: int, worker_folder: str) -> None:
    for descriptor in (socket, counters, stacks):
        os.set_inheritable(descriptor, False)
    heartbeat.attach(mmap.mmap(counters, heartbeat.SIZE))
    # These handlers are in C, so they also run while native code holds the GIL.
    faulthandler.enable(stacks, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stacks, all_threads=sys.platform != "linux")
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # even a hung job ends with its worker
        with suppress(OSError):  # if memory runs out, the kernel ends this, and not the worker or the driver
            Path("/proc/self/oom_score_adj").write_text("1000", encoding="ascii")
    JobServer(Connection(socket), worker_folder).serve()
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
