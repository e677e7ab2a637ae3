"""Times whole commands in an empty home: `--help`, a suite against its jobs, and a finished `quick` again."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

# About ten minutes on two cores.
SUITE = ("cpu", "--set", "systems=[window, sinks, recompute, retrieval]")


def command(*arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "memhorizon", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"memhorizon {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start, done.stdout


def rows(home: str, query: str) -> list[dict[str, float]]:
    found: list[dict[str, float]] = json.loads(command("sql", query, "--json", "--home", home)[1])
    return found


def help_time(_: str) -> None:
    print(f"--help: {median(command('--help')[0] for _ in range(9)):.2f} s (median of 9)")


def suite_time(home: str) -> None:
    whole, _ = command("run", *SUITE, "--workers", "1", "--home", home)
    (jobs,) = rows(home, "SELECT count(*) AS count, sum(seconds) AS seconds FROM jobs")
    more = whole / jobs["seconds"] - 1
    print(f"A suite: {whole:.0f} s for {jobs['seconds']:.0f} s of {jobs['count']} jobs, {more:.1%} more")


def rerun_time(home: str) -> None:
    first, _ = command("run", "quick", "--home", home)
    again = [command("run", "quick", "--home", home)[0] for _ in range(3)]
    if len(rows(home, "SELECT DISTINCT run FROM jobs WHERE NOT reused")) != 1:
        raise SystemExit("a rerun did not reuse all its jobs")
    own = rows(home, "SELECT sum(seconds) AS seconds FROM jobs WHERE NOT reused")[0]["seconds"]
    print(f"quick: {first:.0f} s, with {own:.0f} s of jobs; {median(again):.1f} s again (median of 3)")


def main() -> None:
    parts = {"help": help_time, "suite": suite_time, "rerun": rerun_time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for server in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL"):  # whose jobs would be reused
        os.environ.pop(server, None)
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as home:
            parts[name](home)


if __name__ == "__main__":
    main()
