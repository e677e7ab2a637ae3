"""Has many users tell a secret and later ask for it. Measures the proxy's memory, leaks, and erasure."""

import argparse
import json
import re
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil

from benchmarks.proxy.processes import ADMIN, mock_upstream, proxy_command, running
from memhorizon.backends.cluster.child_process import free_port

_ERASED = 100
_local = threading.local()  # a client for each thread, since httpx scans its whole pool on every request


def secrets_seen(url: str, user: int, text: str) -> set[str]:
    if not hasattr(_local, "http"):
        _local.http = httpx.Client(trust_env=False, timeout=300)
    body = {"model": "m", "user": f"user {user}", "messages": [{"role": "user", "content": text}]}
    reply = _local.http.post(f"{url}/v1/chat/completions", json=body).raise_for_status().json()
    return set(re.findall(r"secret(\d+)x", json.dumps(reply["prompt"])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--system", default="retrieval")
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--at-once", type=int, default=64)
    args = parser.parse_args()
    url = f"http://127.0.0.1:{(port := free_port())}"
    with (
        tempfile.TemporaryDirectory() as folder,
        mock_upstream() as upstream,
        running(proxy_command(Path(folder), upstream, port, args.system), port) as proxy,
        ThreadPoolExecutor(args.at_once) as pool,
    ):
        process, outcomes, start = psutil.Process(proxy.pid), Counter[str](), time.perf_counter()
        print(f"at the start: {process.memory_info().rss / 1e6:.0f} MB")
        for text in ("My locker code is secret{}x.", "What is my locker code?"):
            users = range(args.users)
            replies = pool.map(secrets_seen, [url] * args.users, users, map(text.format, users))
            for user, seen in enumerate(replies):
                outcomes.update(own=str(user) in seen, others=len(seen - {str(user)}), requests=1)
                if user + 1 in (args.users // 10, args.users):
                    used = f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_threads()} threads"
                    print(f"after {outcomes['requests']:,} requests: {used}, {process.num_fds()} open files")
        print(f"{outcomes['requests'] / (time.perf_counter() - start):.0f} requests a second")
        print(
            f"prompts with the user's own secret: {outcomes['own']:,}; with another's: {outcomes['others']}"
        )

        erased = range(0, args.users, max(1, args.users // _ERASED))
        with httpx.Client(trust_env=False, headers=ADMIN) as http:
            for user in erased:
                http.delete(f"{url}/memory/users", params={"user": f"user {user}"}).raise_for_status()
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        left = {int(found) for path in files for found in re.findall(rb"secret(\d+)x", path.read_bytes())}
        print(
            f"secrets in any file: {len(left):,}, of them {len(left & set(erased))} of {len(erased)} erased"
        )


if __name__ == "__main__":
    main()
