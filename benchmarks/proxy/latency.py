"""Measures the time that the proxy adds for a user with a long history, whose messages come from a log."""

import argparse
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.proxy.processes import ADMIN, mock_upstream, proxy_command, running
from memhorizon.backends.cluster.child_process import free_port
from memhorizon.tasks.datasets.logs import read_logs

_CONVERSATION = 20  # messages


def timed_turns(http: httpx.Client, url: str, texts: list[str]) -> list[float]:
    """Returns each request's milliseconds."""
    history: list[dict[str, Any]] = []
    times = []
    for text in texts:
        history = [*history[: len(history) % _CONVERSATION], {"role": "user", "content": text}]
        start = time.perf_counter()
        reply = http.post(
            f"{url}/v1/chat/completions", json={"model": "m", "user": "ann", "messages": history}
        )
        times.append(1000 * (time.perf_counter() - start))
        history.append(reply.raise_for_status().json()["choices"][0]["message"])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--system", default="retrieval")
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--turns", type=int, default=300)
    args = parser.parse_args()
    conversations = (each for history in read_logs(args.logs).histories for each in history.conversations)
    said = cycle([message.text for each in conversations for message in each.messages])
    with (
        tempfile.TemporaryDirectory() as folder,
        mock_upstream() as upstream,
        httpx.Client(trust_env=False, timeout=900) as http,
    ):
        url = f"http://127.0.0.1:{(port := free_port())}"
        command = proxy_command(Path(folder), upstream, port, args.system)
        with running(command, port):
            for _ in range(args.messages // _CONVERSATION):
                pairs = zip(cycle(("user", "assistant")), islice(said, _CONVERSATION), strict=False)
                body = {"messages": [{"role": role, "content": text} for role, text in pairs]}
                http.post(f"{url}/memory/messages?user=ann", json=body, headers=ADMIN).raise_for_status()
            texts = list(islice(said, args.turns + 1))
            first, *through = timed_turns(http, url, texts)
        direct = np.median(timed_turns(http, upstream, texts))
        with running(command, port):
            (restarted,) = timed_turns(http, url, [next(said)])
        size = sum(path.stat().st_size for path in Path(folder).rglob("users/*/*"))
    median, p95 = np.percentile(through, [50, 95]) - direct
    print(f"added: median {median:.1f} ms, 95th percentile {p95:.1f} ms, over {len(through)} turns")
    print(f"first turn {first:.0f} ms; after a restart {restarted:.0f} ms; {size / 1e6:.1f} MB on disk")


if __name__ == "__main__":
    main()
