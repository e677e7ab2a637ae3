"""Measures the time and peak memory of loading a generated log in each format, and of planning on it."""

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
from typing import Any

from benchmarks.logs.files import WRITERS, Chat, Turn

_TURNS, _CHATS_A_USER = 10, 10
_WORDS = {"user": 20, "assistant": 60}


def generate(messages: int, users: int) -> Iterator[Chat]:
    rng = random.Random(1000)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 7))) for _ in range(5000)]
    sentences = {role: [" ".join(rng.choices(words, k=k)) for _ in range(5000)] for role, k in _WORDS.items()}
    for number in range(messages // _TURNS):
        start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
        turns = [
            Turn(role, f"{rng.choice(sentences[role])} {number}", start + timedelta(seconds=index))
            for index, role in enumerate(list(_WORDS) * (_TURNS // 2))
        ]
        yield Chat(f"chat-{number}", f"user-{number % users}", turns)


def write(path: Path, messages: int, users: int) -> None:
    WRITERS[path.name](path, generate(messages, users))


def check(path: Path) -> tuple[dict[str, Any], str]:
    """Returns the report of `memhorizon check`, and a line about its time and memory."""
    start, command = time.perf_counter(), [sys.executable, "-m", "memhorizon", "check", str(path), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        usage = os.wait4(process.pid, 0)[2]
        seconds, report = time.perf_counter() - start, json.loads(process.communicate()[0])
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return report, f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, peak {peak:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10**6, help=f"a multiple of {_TURNS}")
    parser.add_argument("--users", type=int, help=f"by default, one for {_TURNS * _CHATS_A_USER} messages")
    parser.add_argument("--files", nargs="+", choices=list(WRITERS), default=list(WRITERS))
    parser.add_argument("--plan", action="store_true", help="also load the file and plan `logs` on it")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()

    users = args.users or max(1, args.messages // _TURNS // _CHATS_A_USER)
    for name in args.files:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
                pool.submit(write, path, args.messages, users).result()
            report, cost = check(path)
            if report["turns"] != args.messages:
                sys.exit(f"{name}: {report['turns']:,} of {args.messages:,} messages were read")
            print(f"{name}, {path.stat().st_size / 1e6:,.0f} MB: {cost}", flush=True)
            if args.plan:
                suite = {"model": args.model, "seed": 1000, "budget": {"window": 256}, "systems": ["sinks"]}
                suite["benchmarks"] = [{"logs": {"data": name}}]
                (path := Path(folder, "suite.yaml")).write_text(json.dumps(suite))
                report, cost = check(path)
                print(f"  with the plan of {report['questions']:,} questions: {cost}", flush=True)


if __name__ == "__main__":
    main()
