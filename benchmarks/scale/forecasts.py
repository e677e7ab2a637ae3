"""Compares `--dry-run` with the run itself, as the mock server counted it.

It is run in an empty home, with `--pilot`, and in a home that holds a run of half the size with another seed.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.scale.kills import PRICES
from benchmarks.scale.mock_server import mock_server
from benchmarks.scale.throughput import TOKENIZER, command

_UNITS = {"s": 1, "min": 60, "h": 3600}
_FREE_ANSWERS = {"tracks": ["answers"], "answers": "free"}
_CASES: dict[str, tuple[list[str], str, dict[str, Any]]] = {
    "longmemeval": (["recompute", "dense", "retrieval", "compaction", "files"], "longmemeval", _FREE_ANSWERS),
    "toolargs": (["recompute", "compaction", "proactive"], "toolargs", {}),
    "mem0": (["mem0"], "longmemeval", _FREE_ANSWERS),
    "agent": (["recompute", "dense", "retrieval"], "agent", {"distances": [0.75, 2]}),
}


def read_forecast(output: str) -> dict[str, float]:
    found = re.search(
        r"about (\S+) requests, which read (\S+) tokens and write (\S+)\.\nCost: (\S+)\.\nTime: (\S+) (\w+)",
        output,
    )
    if not found:
        raise RuntimeError(output)
    requests, read, written, cost, time = (float(each.replace(",", "")) for each in found.groups()[:5])
    return {"requests": requests, "tokens": read + written, "cost": cost, "seconds": time * _UNITS[found[6]]}


def suite_of(case: str, url: str, seed: int, samples: int) -> dict[str, Any]:
    systems, benchmark, options = _CASES[case]
    samples //= 4 if benchmark == "agent" else 1  # a task has many steps
    endpoint = {"name": "m", "url": url, **PRICES}
    return {
        "model": endpoint | {"tokenizer": TOKENIZER},
        "judge": endpoint,
        "seed": seed,
        "budget": {"window": 512, "read_tokens": 128, "write_tokens": 128, "read_model_tokens": 16384},
        "systems": systems,
        "benchmarks": [{benchmark: {"distances": [1, 4], **options, "samples": samples}}],
    }


def run(folder: Path, suite: dict[str, Any], *options: str) -> str:
    folder.mkdir(exist_ok=True)
    return subprocess.run(command(folder, suite, *options), check=True, capture_output=True, text=True).stdout


def totals(log: list[dict[str, Any]]) -> dict[str, float]:
    read, written = (sum(entry[f"{kind}_tokens"] for entry in log) for kind in ("prompt", "completion"))
    return {
        "requests": len(log),
        "tokens": read + written,
        "cost": (read * PRICES["input_price"] + written * PRICES["output_price"]) / 1e6,
        "seconds": max(entry["ended"] for entry in log) - min(entry["began"] for entry in log),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--samples", type=int, default=96)
    parser.add_argument("--cases", nargs="+", default=list(_CASES), choices=list(_CASES))
    args = parser.parse_args()
    for case in args.cases:
        with tempfile.TemporaryDirectory() as name, mock_server(0.5, 32) as mock:
            folder, suite = Path(name), suite_of(case, mock.url, args.seed, args.samples)
            run(folder / "actual", suite)
            actual = totals(mock.log())
            print(f"{case}: " + ", ".join(f"{name} {value:,.4g}" for name, value in actual.items()))
            run(folder / "used", suite_of(case, mock.url, args.seed + 1, args.samples // 2))
            for label, home, options in (
                ("after an earlier run", "used", []),
                ("with --pilot", "pilot", ["--pilot"]),
                ("in an empty home", "empty", []),
            ):
                found = read_forecast(run(folder / home, suite, "--dry-run", *options))
                errors = (f"{name} {value / actual[name] - 1:+.0%}" for name, value in found.items())
                print(f"  {label}: {', '.join(errors)}", flush=True)


if __name__ == "__main__":
    main()
