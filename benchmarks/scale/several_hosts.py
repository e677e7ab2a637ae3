"""Runs a suite across test hosts while links are cut and workers come and go, and then under a real Slurm.

Each must give the samples of an undisturbed local run. It needs root, and the packages that testbed/ names.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from benchmarks.scale.kills import PRICES
from benchmarks.scale.throughput import TOKENIZER
from benchmarks.testbed.dask_cluster import dask_cluster
from benchmarks.testbed.hosts import Host, Network, Process, network, wait_until
from benchmarks.testbed.slurm import slurm

_SAMPLES = """SELECT model, variant, system, benchmark, track, condition, sample_id, answer, notes, correct,
              status, option_scores, loss FROM samples ORDER BY ALL"""
_PORT = 8000
_ENV = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}


def suite_of(seeds: int) -> dict[str, Any]:
    """The endpoint is on the driver's loopback, and its key is only there."""
    endpoint = {
        "name": "mock",
        "url": f"http://127.0.0.1:{_PORT}/v1",
        "tokenizer": "model",
        "key_env": "MOCK_KEY",
    }
    access = {"tracks": ["access"], "distances": [1, 2], "samples": 8, "spacing": 0.5, "timings": 0}
    return {
        "model": [{"name": "model"}, endpoint | PRICES | {"concurrency": 2}],
        "seed": list(range(1000, 1000 + seeds)),
        "budget": {"window": 96, "read_tokens": 32},
        "systems": [{"retrieval": {"search": "bm25"}}, "none"],
        "benchmarks": [{"threeh": access}],
    }


def start_run(driver: Host, home: str, *options: str, env: dict[str, str] | None = None) -> Process:
    command = ["memhorizon", "run", "suite.yaml", "--home", home, *options]
    return driver.start(command, _ENV | {"MOCK_KEY": "only-on-the-driver"} | (env or {}))


def query(driver: Host, home: str, sql: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = json.loads(driver.run(["memhorizon", "sql", sql, "--json", "--home", home]))
    return found


def finish(driver: Host, run: Process, home: str) -> list[dict[str, Any]]:
    if run.wait(3600):
        raise RuntimeError(run.output())
    return query(driver, home, _SAMPLES)


def with_faults(net: Network, driver: Host) -> list[dict[str, Any]]:
    scheduler, *workers, late = map(
        net.add_host, ("scheduler", "worker-1", "worker-2", "worker-3", "worker-4")
    )
    with dask_cluster(scheduler, workers, _ENV) as cluster:
        run = start_run(driver, "hosts", "--scheduler", cluster.address, env=cluster.copy_tls(driver))

        def after_more_jobs(count: int, fault: str) -> None:
            def ended() -> int:
                return len(re.findall(r"^\[\d+/", run.output(), re.M))

            wanted = ended() + count
            wait_until(lambda: ended() >= wanted or run.poll() is not None, "jobs to end", 1800)
            if run.poll() is not None or "none remaining" in run.output():
                raise RuntimeError(f"the run ended before {fault}:\n{run.output()}")
            print(f"  after {ended()} jobs: {fault}", flush=True)

        for host in (workers[0], driver):
            after_more_jobs(2, f"the link of {host.name} is cut for 10 s")
            host.cut()
            time.sleep(10)
            host.mend()
        after_more_jobs(2, f"the link of {workers[0].name} is cut for good")
        workers[0].cut()
        after_more_jobs(2, f"{late.name} is added")
        cluster.add_worker(late)
        after_more_jobs(4, f"{workers[1].name} is removed")
        cluster.remove_worker(workers[1])
        samples = finish(driver, run, "hosts")
    print("".join(f"  {line}\n" for line in run.output().splitlines() if "worker" in line), end="")
    hosts = "SELECT split_part(worker, ':', 1) AS host, count(*) AS jobs FROM jobs GROUP BY 1 ORDER BY 1"
    print(
        "  jobs by host: "
        + ", ".join(f"{row['host']} {row['jobs']}" for row in query(driver, "hosts", hosts))
    )
    return samples


def under_slurm(driver: Host) -> list[dict[str, Any]]:
    options = {"queue": "main", "cores": 1, "memory": "4GB", "walltime": "01:00:00"}
    driver.write("cluster.yaml", json.dumps({"workers": 2, "gpus": False, "wait": 300, "slurm": options}))
    with slurm(driver) as env:
        return finish(driver, start_run(driver, "slurm", "--cluster", "cluster.yaml", env=env), "slurm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=TOKENIZER, help="a hub name or a folder")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--cases", nargs="+", choices=["hosts", "slurm"], default=["hosts", "slurm"])
    args, same = parser.parse_args(), True
    with network() as net, tempfile.TemporaryDirectory() as folder:
        patterns = ["*.json", "*.safetensors"]
        model = (
            args.model
            if Path(args.model).is_dir()
            else snapshot_download(args.model, allow_patterns=patterns)
        )
        driver = net.add_host("driver")
        driver.put(
            shutil.copytree(model, Path(folder, "model"), ignore=shutil.ignore_patterns("*/")), "model"
        )
        driver.write("suite.yaml", json.dumps(suite_of(args.seeds)))
        driver.start(["python", "-m", "benchmarks.scale.mock_server", "--port", str(_PORT)])
        expected = finish(driver, start_run(driver, "local", "--workers", "2"), "local")
        print(f"Local: {len(expected):,} samples", flush=True)
        for case in args.cases:
            found = with_faults(net, driver) if case == "hosts" else under_slurm(driver)
            equal = sum(one == other for one, other in zip(expected, found, strict=False))
            print(f"{case}: {equal:,} of {len(found):,} samples equal the local run's", flush=True)
            same &= bool(expected) and found == expected
    sys.exit(not same)


if __name__ == "__main__":
    main()
