"""Runs a command for as long as standard input stays open, then ends it and all that it started.

The driver holds the other end of that pipe, so its servers go with it even if it is killed outright.
This file is run as a script, in a session of its own.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress


def main(grace: float, command: list[str]) -> None:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    signal.signal(signal.SIGTERM, lambda *_: None)  # outlive the group's SIGTERM, to send the SIGKILL
    over = threading.Event()

    def set_after(wait: Callable[[], object]) -> None:
        wait()
        over.set()

    for wait in (child.wait, lambda: os.read(0, 1)):
        threading.Thread(target=set_after, args=(wait,), daemon=True).start()
    over.wait()
    os.killpg(0, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        child.wait(grace)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    if os.getpgrp() != os.getpid():
        sys.exit("the supervisor must lead its own process group, since it ends the whole group")
    main(float(sys.argv[1]), sys.argv[2:])
