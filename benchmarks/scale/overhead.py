"""What a job costs beyond its own work, and how soon the first starts: the whole command, in a warm home."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.scale.throughput import TOKENIZER, command
from memhorizon.backends import warehouse
from memhorizon.core.run.home import Home


def run(folder: Path, model: str, jobs: int) -> tuple[float, float, float]:
    """Returns the seconds until the first job began on its worker, until its model was loaded, and in all."""
    benchmark = {
        "benchmarks.scale.trivial:Trivial": {"jobs": jobs, "timings": 0, "log": str(folder / "times")}
    }
    suite = {"model": model, "budget": {"window": 64}, "systems": ["sinks"], "benchmarks": [benchmark]}
    (folder / "times").unlink(missing_ok=True)
    start = time.time()
    subprocess.run(command(folder, suite, "--fresh"), check=True, capture_output=True)
    whole = time.time() - start
    query = "FROM samples WHERE run = (SELECT arg_max(run, started) FROM runs)"
    if (samples := warehouse.query(Home(folder / "home"), query).num_rows) != jobs:
        raise RuntimeError(f"{samples} of {jobs} jobs gave their sample")
    began, loaded = (float(line) - start for line in (folder / "times").read_text("ascii").split()[:2])
    return began, loaded, whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=TOKENIZER)
    parser.add_argument("--jobs", type=int, default=1000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # The figures for a warm home are medians of three.
        cold, *warm = (run(Path(name), args.model, 1) for _ in range(4))
        began, loaded, _ = map(median, zip(*warm, strict=True))
        print(f"The first job begins after {began:.1f} s, and has its model after {loaded:.1f} s.")
        print(f"In a new home: {cold[0]:.1f} s and {cold[1]:.1f} s.", flush=True)
        whole = run(Path(name), args.model, args.jobs)[2]
        print(f"{args.jobs:,} jobs: {whole:.0f} s for the whole command, {whole / args.jobs:.3f} s a job.")


if __name__ == "__main__":
    main()
