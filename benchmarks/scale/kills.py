"""Kills the driver or its worker again and again in a run with a reader, a memory model and a judge.

The mock server counts what was sent twice and what it billed. A second run has caps that it reaches.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.scale.mock_server import Mock, mock_server
from benchmarks.scale.throughput import TOKENIZER, command
from memhorizon.backends import warehouse
from memhorizon.core.run.home import Home

_ANSWERS = """SELECT variant, system, track, condition, sample_id, answer, notes, correct, status, judge_reply
             FROM samples ORDER BY ALL"""
_COSTS = "SELECT system, benchmark, variant, round(cost, 9), round(judge_cost, 9) FROM costs ORDER BY ALL"
_ARRIVAL_SECONDS = 1  # for which a killed driver's requests may still arrive; the next sends none so soon
_SAMPLES = 240
_CAPS = {"reader": 0.3, "judge": 0.05}  # the whole run costs 0.66 and 0.25
PRICES = {"input_price": 1.0, "output_price": 4.0}


def suite_of(
    url: str,
    tokenizer: str,
    samples: int,
    caps: dict[str, float] | None = None,
    concurrency: int | None = None,
) -> dict[str, Any]:
    endpoint = {"url": url, "max_tokens": 96, "reasoning_tokens": 0, "concurrency": concurrency, **PRICES}
    cap = {name: {"max_cost": limit} for name, limit in (caps or {}).items()}
    return {
        "model": endpoint | {"name": "reader", "tokenizer": tokenizer} | cap.get("reader", {}),
        "judge": endpoint | {"name": "judge"} | cap.get("judge", {}),
        "seed": 1000,
        "budget": {"window": 512, "read_tokens": 128, "write_tokens": 128},
        "systems": ["recompute", {"compaction": {"memory_model": endpoint | {"name": "memory"}}}],
        "benchmarks": [
            {
                "longmemeval": {
                    "samples": samples,
                    "distances": [1, 2],
                    "tracks": ["answers"],
                    "answers": "free",
                }
            }
        ],
    }


def billed(log: list[dict[str, Any]]) -> dict[str, float]:
    """Returns what the server would charge against each cap. The reader's covers the memory model."""
    totals = {"reader": 0.0, "judge": 0.0}
    for entry in log:
        cost = (
            entry["prompt_tokens"] * PRICES["input_price"]
            + entry["completion_tokens"] * PRICES["output_price"]
        )
        totals["judge" if entry["model"] == "judge" else "reader"] += cost / 1e6
    return totals


@dataclass
class Trial:
    log: list[dict[str, Any]]
    kills: list[tuple[str, float]]  # what was killed, and when
    status: int | None
    home: Home

    def in_flight(self) -> int:
        """Returns the requests of killed drivers that the server had yet to answer, over all kills."""
        times = [at for what, at in self.kills if what == "driver"]
        return sum(
            entry["began"] - _ARRIVAL_SECONDS <= at < entry["ended"] for at in times for entry in self.log
        )

    def oldest_repeat(self) -> float:
        """Returns how long before its kill the server had ended a repeated request, at most."""
        last = {entry["prompt"]: entry for entry in self.log}
        times = [at for what, at in self.kills if what == "driver"]
        repeated = (entry for entry in self.log if entry is not last[entry["prompt"]])
        ages = (min(at for at in times if at > e["began"] - _ARRIVAL_SECONDS) - e["ended"] for e in repeated)
        return float(max(ages, default=0))

    def repeats(self) -> int:
        return len(self.log) - len({entry["prompt"] for entry in self.log})


def run_with_kills(
    folder: Path, mock: Mock, suite: dict[str, Any], plan: list[str], step: int, seed: int
) -> Trial:
    """Each kill comes after about `step` more requests, or as many as the run still sends."""
    folder.mkdir()
    rng, first, kills = random.Random(seed), len(mock.log()), []

    def start() -> psutil.Popen:
        with (folder / "output").open("ab") as output:
            return psutil.Popen(command(folder, suite, "--workers", "1"), stdout=output, stderr=output)

    driver, seen = start(), first
    for what in plan:
        target = seen + rng.randint(step // 2, step)
        while driver.poll() is None and seen < target:
            seen += len(mock.log(seen))
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.2))
        victim, at = _find(driver, what), time.time()
        if driver.poll() is not None:
            break
        victim.kill()
        if what == "driver" and driver.wait() != -signal.SIGKILL:
            break
        kills.append((what, at))
        time.sleep(0.1)
        seen += len(mock.log(seen))
        driver = start() if what == "driver" else driver
    if (status := driver.wait()) and not (folder / "home" / "results.duckdb").exists():
        raise RuntimeError((folder / "output").read_text(encoding="utf-8")[-3000:])
    return Trial(mock.log(first), kills, status, Home(folder / "home"))


def _find(driver: psutil.Popen, what: str) -> psutil.Process | psutil.Popen:
    mark = {"worker": "--multiprocessing-fork", "job process": "memhorizon.backends.worker.job_main"}.get(
        what
    )
    while mark and driver.poll() is None:
        for child in driver.children(recursive=True):
            with suppress(psutil.Error):
                if mark in child.cmdline():
                    return child
        time.sleep(0.1)
    return driver


def rows(home: Home, query: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = warehouse.query(home, query).to_pylist()
    return found


def read_json(home: Home, name: str) -> Any:
    arguments = [sys.executable, "-m", "memhorizon", name, "--json", "--home", str(home.path)]
    return json.loads(subprocess.run(arguments, check=True, capture_output=True).stdout)


def differences(calm: Trial, rough: Trial) -> list[str]:
    views = {"samples": _ANSWERS, "metered costs": _COSTS}
    return [name for name, query in views.items() if rows(calm.home, query) != rows(rough.home, query)]


def count_repeats(folder: Path, mock: Mock, plan: list[str], seed: int) -> bool:
    suite = suite_of(mock.url, TOKENIZER, _SAMPLES)
    calm = run_with_kills(folder / "calm", mock, suite, [], 0, seed)
    rough = run_with_kills(folder / "rough", mock, suite, plan, len(calm.log) // (len(plan) + 4), seed)
    differing = differences(calm, rough)
    unread = sum(line["open"] for line in read_json(rough.home, "status")["spend"])
    print(f"Undisturbed: {len(calm.log):,} requests, {calm.repeats()} twice; billed {billed(calm.log)}")
    print(f"Kills: {dict(Counter(what for what, _ in rough.kills))}; exit status {rough.status}")
    print(f"Sent twice: {rough.repeats()}. In flight at the kills: {rough.in_flight()}")
    print(f"Not ended in the journal: {unread}. Oldest repeat: {rough.oldest_repeat():.3f} s")
    print(f"Differing from the undisturbed run: {', '.join(differing) or 'nothing'}", flush=True)
    return not differing and rough.repeats() <= unread


def reach_caps(folder: Path, mock: Mock, plan: list[str], seed: int) -> bool:
    """Each kill uses up what its requests had reserved, so few are in flight, or the caps would not last."""
    suite = suite_of(mock.url, TOKENIZER, _SAMPLES, _CAPS, concurrency=2)
    capped = run_with_kills(folder / "capped", mock, suite, plan, 12, seed)
    print(f"Kills: {dict(Counter(what for what, _ in capped.kills))}; exit status {capped.status}")
    spend = read_json(capped.home, "status")["spend"]
    counted = [f"{line['cap'].split()[0]} {line['spent'] / line['max_cost']:.1%}" for line in spend]
    shares = {name: cost / _CAPS[name] for name, cost in billed(capped.log).items()}
    print("Billed, of each cap: " + ", ".join(f"{name} {share:.1%}" for name, share in shares.items()))
    print("Counted by the journal: " + ", ".join(counted))
    return max(shares.values()) <= 1


def main() -> None:
    parts = {"repeats": count_repeats, "caps": reach_caps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--kills", type=int, default=20, help="of the driver, in each part")
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args()
    plan = ["driver"] * args.kills
    for at, what in enumerate(["worker", "job process"] * 2):
        plan.insert(1 + at * len(plan) // 4, what)
    with tempfile.TemporaryDirectory() as name, mock_server(0.3, 32) as mock:
        passed = [parts[part](Path(name), mock, plan, args.seed) for part in args.only]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
