"""Runs ThreeH, LongMemEval-style questions, tool calls, a memory model and a judge through llama.cpp.

It checks the wiring, not the model: the samples are few, and this judge is too weak to score anything real.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.scale.kills import PRICES, rows
from benchmarks.scale.throughput import command
from memhorizon.core.run.home import Home
from scripts.llama_server import MODEL, llama_server

_SUMMARY = """
SELECT benchmark, track, system, count(*) AS samples, count(correct) AS scored, count_if(correct) AS correct,
    count_if(called) AS calls, count(option_scores) AS with_scores, count(judge_reply) AS judged,
    string_agg(DISTINCT nullif(status, 'scored'), ', ') AS faults
FROM samples GROUP BY ALL ORDER BY ALL"""
_COSTS = (
    "SELECT benchmark, system, requests, input_tokens, cached_input_tokens, request_load, counts FROM costs"
)


def suite_of(reader: str, url: str, judge_url: str, samples: int) -> dict[str, Any]:
    limits = {"timeout": 900, "max_tokens": 64, **PRICES}
    endpoint = {"name": reader, "url": url, **limits, "extra_body": {"parallel_tool_calls": False}}
    # Without the bias, SmolLM2-1.7B fails most right answers, and is refused as a judge.
    judge = {
        "name": MODEL,
        "url": judge_url,
        **limits,
        "extra_body": {"logit_bias": {"yes": 0.8, "Yes": 0.8}},
    }
    memory = {"compaction": {"memory_model": endpoint | {"max_tokens": 65}}}
    few = {"samples": samples, "distances": [0.5]}
    return {
        "model": endpoint | {"tool_choice": "required"},
        "judge": judge,
        "seed": 1000,
        "budget": {"window": 192, "read_tokens": 48, "write_tokens": 128},
        "systems": ["recompute", memory],
        "benchmarks": [
            {"threeh": few | {"tracks": ["access", "utility"], "systems": ["recompute"]}},
            {"longmemeval": few | {"tracks": ["answers"], "answers": "free"}},
            {"toolargs": few | {"systems": ["recompute"]}},
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, llama_server() as url:
        start = time.monotonic()
        subprocess.run(command(Path(name), suite_of(MODEL, url, url, args.samples)), check=False)
        print(f"The command took {time.monotonic() - start:.0f} s")
        for query in (_SUMMARY, _COSTS):
            for row in rows(Home(Path(name, "home")), query):
                print(", ".join(f"{key} {value}" for key, value in row.items() if value is not None))


if __name__ == "__main__":
    main()
