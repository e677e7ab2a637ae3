"""How near a run keeps a server to its ideal rate: 5,000 requests in 40 jobs, on one worker."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.scale.mock_server import mock_server

SECONDS, SLOTS, SHARDS, HISTORIES = 0.5, 64, 20, 125
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def command(folder: Path, suite: dict[str, Any], *options: str) -> list[str]:
    """Writes the suite, and returns the command that runs it with a home in the folder."""
    (folder / "suite.yaml").write_text(json.dumps(suite), encoding="utf-8")
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
    run = ["run", str(folder / "suite.yaml"), "--home", str(folder / "home"), *options]
    return [sys.executable, "-m", "memhorizon", *run]


def report(name: str, log: Sequence[dict[str, Any]], whole: float) -> None:
    """The rate is taken at the server, from the first request's arrival to the last reply."""
    span = max(entry["ended"] for entry in log) - min(entry["began"] for entry in log)
    distinct = len({entry["prompt"] for entry in log})
    print(
        f"{name}: {len(log):,} requests ({distinct:,} distinct) in {span:.1f} s, "
        f"{distinct * SECONDS / SLOTS / span:.1%} of the ideal rate; the command took {whole:.1f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=["queue/auto", "429/auto", "queue/64"])
    for case in parser.parse_args().cases:
        overflow, concurrency = case.split("/")
        with tempfile.TemporaryDirectory() as folder, mock_server(SECONDS, SLOTS, overflow) as mock:
            model = {"name": "mock", "url": mock.url, "tokenizer": TOKENIZER}
            suite = {
                "model": model | ({} if concurrency == "auto" else {"concurrency": int(concurrency)}),
                "budget": {"window": 1024},
                "systems": ["recompute"],  # and the oracle
                "benchmarks": [
                    {"benchmarks.scale.workload:Lockers": {"shards_count": SHARDS, "histories": HISTORIES}}
                ],
            }
            start = time.monotonic()
            subprocess.run(
                command(Path(folder), suite, "--workers", "1"), check=True, stdout=subprocess.DEVNULL
            )
            report(
                f"past {SLOTS}: {overflow}, concurrency {concurrency}", mock.log(), time.monotonic() - start
            )


if __name__ == "__main__":
    main()
