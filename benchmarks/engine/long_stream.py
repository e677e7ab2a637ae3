"""Runs the stability job on a stream and on one ten times as long, each in a fresh process."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from statistics import median

from memhorizon.backends.hardware import peak_memory
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.meter import Meter
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.job import load_local_models, run_job
from memhorizon.tasks.planning.plan import make_plan

_WARM_UP_WINDOWS = 4  # costs that come once would weigh more on the short stream


def measure(args: argparse.Namespace, windows: int) -> tuple[float, int]:
    """Returns the seconds a token and the peak bytes of a stream of this length, after a warm-up."""
    load_catalog()
    models = ModelCache()
    suite = {"model": args.model, "seed": 1000, "budget": {"window": args.window}, "systems": [args.system]}
    for length in (_WARM_UP_WINDOWS, windows):
        threeh = {"tracks": ["stability"], "length": length} | ({"text": args.text} if args.text else {})
        plan = make_plan(load_suite(suite | {"benchmarks": [{"threeh": threeh}]}))
        job = next(job for job in plan.jobs if job.info.system == args.system)
        (reader,) = load_local_models([job], models).values()
        with peak_memory(reader.device, peak := Meter(), reader.weight_bytes):
            result = run_job(replace(job, timings=0), models)
    return result.seconds / result.meter.stream_tokens, peak.peak_memory_bytes or 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--system", default="sinks")
    parser.add_argument("--window", type=int, default=256)
    parser.add_argument("--length", type=int, default=12, help="of the shorter stream, in windows")
    parser.add_argument("--text", nargs="*", default=[], help="files, for streams beyond the default text")
    args = parser.parse_args()

    runs: dict[int, list[tuple[float, int]]] = {args.length: [], 10 * args.length: []}
    # The short stream comes before and after, so that a drift of the machine's speed cancels.
    for length in (args.length, 10 * args.length, args.length):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, peak = pool.submit(measure, args, length).result()
        runs[length].append((seconds, peak))
        print(f"{length * args.window:,} tokens: {seconds * 1e3:.2f} ms a token, peak {peak / 1e6:.0f} MB")
    short, long = ([median(column) for column in zip(*rows, strict=True)] for rows in runs.values())
    time, memory = (after / before - 1 for before, after in zip(short, long, strict=True))
    print(f"Ten times as long: {time:+.1%} time a token, {memory:+.1%} peak memory")


if __name__ == "__main__":
    main()
