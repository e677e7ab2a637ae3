"""The work of `throughput.py` through Inspect, at several settings. It needs the extra [benchmark]."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.scale.mock_server import mock_server
from benchmarks.scale.throughput import HISTORIES, SECONDS, SHARDS, SLOTS, report
from benchmarks.scale.workload import history


def evaluate(url: str, connections: int, tasks_at_once: int) -> None:
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes

    def samples(shard: int, *, oracle: bool) -> list[Sample]:
        parts = (history(shard, number) for number in range(HISTORIES))
        return [
            Sample(f"{'' if oracle else talk}\n{fact}\n{question}", target=fact.split()[-1])
            for talk, fact, question in parts
        ]

    tasks = [
        Task(samples(shard, oracle=oracle), scorer=includes(), name=f"lockers-{shard}-{oracle}")
        for oracle in (False, True)
        for shard in range(SHARDS)
    ]
    os.environ["MOCK_API_KEY"] = "none"
    with tempfile.TemporaryDirectory() as folder:
        logs = eval(
            tasks,
            model="openai-api/mock/mock",
            model_base_url=url,
            max_connections=connections,
            max_tasks=tasks_at_once,
            display="none",
            log_realtime=False,
            log_dir=folder,
        )
    if failed := [log.error for log in logs if log.status != "success"]:
        raise RuntimeError(failed[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--settings", nargs="+", default=["64/4", "96/4", "128/4", "96/40", "64/40"], help="connections/tasks"
    )
    parser.add_argument("--url", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.url:
        evaluate(args.url, *map(int, args.settings[0].split("/")))
        return
    for setting in args.settings:
        with mock_server(SECONDS, SLOTS) as mock:
            start, options = time.monotonic(), ["--url", mock.url, "--settings", setting]
            subprocess.run([sys.executable, "-m", __spec__.name, *options], check=True)
            report(f"Inspect, connections/tasks {setting}", mock.log(), time.monotonic() - start)


if __name__ == "__main__":
    main()
