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

from memhorizon.backends import tether
from memhorizon.core.errors import ServiceError

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Process:
    name: str
    log: Path
    popen: "subprocess.Popen[bytes]"

    def check(self) -> None:
        if self.popen.poll() is not None:
            raise ServiceError(f"{self.name} stopped; see {self.log}")

    def wait_until(self, ready: Callable[[], object], seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise ServiceError(f"{self.name} was not ready after {seconds:g} s; see {self.log}")
            time.sleep(0.1)


@contextmanager
def python_module(
    name: str, arguments: Sequence[str], env: Mapping[str, str], logs: Path
) -> Iterator[Process]:
    """Runs `python -m ...` with `env` added to the environment, and its output appended to a log."""
    log = logs / f"{name.lower().replace(' ', '-')}.log"
    # -P keeps the working directory off the path, where a user's file could shadow a library.
    command = [sys.executable, "-I", "-S", tether.__file__, sys.executable, "-P", "-m", *arguments]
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
        yield Process(name, log, popen)
    finally:
        popen.communicate()  # closes the tether and waits


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
