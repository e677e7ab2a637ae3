"""Starts the command, and other programs, as a user would."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

HOME = "my home é"
ROOT = str(Path(__file__).parents[2])


@contextmanager
def started(folder, *arguments):
    env = os.environ | {"PYTHONPATH": ROOT, "HOME": str(folder / "user")}
    del env["PREFECT_HOME"]
    (folder / "user").mkdir(exist_ok=True)
    command = [sys.executable, "-m", "memhorizon", *arguments, "--home", HOME]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, env=env, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def command(folder, *arguments):
    with started(folder, *arguments) as process:
        output, errors = process.communicate(timeout=400)
    return process.returncode, output + errors


def eventually(find, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def listening(processes):
    sockets = [socket for process in processes for socket in process.net_connections()]
    return {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"}


def assert_gone(processes):
    psutil.wait_procs(processes, timeout=30)
    assert [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []


def holding(folder, secret):
    return [path for path in folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
