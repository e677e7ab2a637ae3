"""Child processes that end with the command that started them."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from memhorizon.backends.cluster import child_supervisor
from memhorizon.backends.http_proxy import LOOPBACK
from memhorizon.core.errors import InputError, ServiceError

START_SECONDS = 300


@dataclass(frozen=True)
class ChildProcess:
    name: str
    log: Path
    popen: "subprocess.Popen[bytes]"

    def check(self) -> None:
        if self.popen.poll() is not None:
            raise ServiceError(f"{self.name} stopped; see {self.log}")

    def wait_until(self, ready: Callable[[], object], pause: float = 0.1) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise ServiceError(f"{self.name} was not ready after {START_SECONDS} s; see {self.log}")
            time.sleep(pause)


@contextmanager
def python_module(
    name: str, arguments: Sequence[str], env: Mapping[str, str], logs: Path, grace: float = 3
) -> Iterator[ChildProcess]:
    """Runs `python -m ...` with `env` added to the environment, and its output appended to a log.

    At the end it has `grace` seconds between SIGTERM and SIGKILL.
    """
    log = logs / f"{name.lower().replace(' ', '-')}.log"
    # -P keeps the working directory off the path, where a user's file could shadow a library.
    command = [sys.executable, "-I", "-S", child_supervisor.__file__, str(grace)]
    command += [sys.executable, "-P", "-m", *arguments]
    with log.open("ab") as output:
        popen = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, **env},
            start_new_session=True,
        )
    try:
        yield ChildProcess(name, log, popen)
    finally:
        popen.communicate()  # closes the supervisor's pipe, and waits for it


def free_port(wanted: int | None = None) -> int:
    """Returns a port for a server that will start within a minute and bind with SO_REUSEADDR.

    The port is left in TIME_WAIT, so that the kernel gives it to no other program meanwhile.
    """
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, wanted or 0))
        except OSError as error:
            raise InputError(
                f"cannot listen on port {wanted}: {error.strerror}; give another --port"
            ) from None
        probe.listen()
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()  # the side that closes first enters TIME_WAIT
        return int(probe.getsockname()[1])
