"""Measures the time and peak memory of `memhorizon check`, on a generated log in each format."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.logs.files import WRITERS, Chat, Turn

_TURNS, _CHATS_A_USER = 10, 10
_WORDS = {"user": 20, "assistant": 60}


def generate(messages: int) -> Iterator[Chat]:
    rng = random.Random(1000)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 7))) for _ in range(5000)]
    sentences = {role: [" ".join(rng.choices(words, k=k)) for _ in range(5000)] for role, k in _WORDS.items()}
    users = max(1, messages // _TURNS // _CHATS_A_USER)
    for number in range(messages // _TURNS):
        start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
        turns = [
            Turn(role, f"{rng.choice(sentences[role])} {number}", start + timedelta(seconds=index))
            for index, role in enumerate(list(_WORDS) * (_TURNS // 2))
        ]
        yield Chat(f"chat-{number}", f"user-{number % users}", turns)


def write(path: Path, messages: int) -> None:
    WRITERS[path.name](path, generate(messages))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10**6, help=f"a multiple of {_TURNS}")
    parser.add_argument("--files", nargs="+", choices=list(WRITERS), default=list(WRITERS))
    args = parser.parse_args()

    for name in args.files:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
                pool.submit(write, path, args.messages).result()
            start, megabytes = time.perf_counter(), path.stat().st_size / 1e6
            command = [sys.executable, "-m", "memhorizon", "check", str(path), "--json"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                usage = os.wait4(process.pid, 0)[2]
                seconds, report = time.perf_counter() - start, json.loads(process.communicate()[0])
        if report["turns"] != args.messages:
            sys.exit(f"{name}: {report['turns']:,} of {args.messages:,} messages were read")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        cpu = usage.ru_utime + usage.ru_stime
        print(
            f"{name}, {megabytes:,.0f} MB: {seconds:.1f} s, {cpu:.1f} s of CPU, peak {peak:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
