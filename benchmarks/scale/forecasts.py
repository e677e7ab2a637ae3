"""Compares `--dry-run`, with and without `--pilot`, with the run itself, as the mock server counted it."""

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


def read_forecast(output: str) -> dict[str, float]:
    found = re.search(
        r"about (\S+) requests, which read (\S+) tokens and write (\S+)\.\nCost: (\S+)\.\nTime: (\S+) (\w+)",
        output,
    )
    if not found:
        raise RuntimeError(output)
    requests, read, written, cost, time = (float(each.replace(",", "")) for each in found.groups()[:5])
    return {"requests": requests, "tokens": read + written, "cost": cost, "seconds": time * _UNITS[found[6]]}


def compare(folder: Path, suite: dict[str, Any], actual: dict[str, float]) -> None:
    """Each forecast has a home of its own, so that no reply is shared."""
    for options in (["--dry-run"], ["--dry-run", "--pilot"]):
        (own := folder / options[-1].strip("-")).mkdir()
        done = subprocess.run(command(own, suite, *options), check=True, capture_output=True, text=True)
        errors = (
            f"{name} {value / actual[name] - 1:+.0%}" for name, value in read_forecast(done.stdout).items()
        )
        print(f"  {' '.join(options)}: {', '.join(errors)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=96)
    args = parser.parse_args()
    cases: dict[str, Any] = {
        "longmemeval": (
            ["recompute", "dense", "retrieval", "compaction", "files"],
            {"tracks": ["answers"], "answers": "free"},
        ),
        "toolargs": (["recompute", "compaction", "proactive"], {}),
    }
    for benchmark, (systems, options) in cases.items():
        with tempfile.TemporaryDirectory() as name, mock_server(0.5, 32) as mock:
            endpoint = {"name": "m", "url": mock.url, **PRICES}
            suite = {
                "model": endpoint | {"tokenizer": TOKENIZER},
                "judge": endpoint,
                "seed": args.seed,
                "budget": {
                    "window": 512,
                    "read_tokens": 128,
                    "write_tokens": 128,
                    "read_model_tokens": 16384,
                },
                "systems": systems,
                "benchmarks": [{benchmark: {"samples": args.samples, "distances": [1, 4], **options}}],
            }
            subprocess.run(command(Path(name), suite), check=True, capture_output=True)
            log = mock.log()
            read, written = (
                sum(entry[f"{kind}_tokens"] for entry in log) for kind in ("prompt", "completion")
            )
            actual = {
                "requests": len(log),
                "tokens": read + written,
                "cost": (read * PRICES["input_price"] + written * PRICES["output_price"]) / 1e6,
                "seconds": max(entry["ended"] for entry in log) - min(entry["began"] for entry in log),
            }
            print(f"{benchmark}: " + ", ".join(f"{name} {value:,.4g}" for name, value in actual.items()))
            compare(Path(name), suite, actual)


if __name__ == "__main__":
    main()
