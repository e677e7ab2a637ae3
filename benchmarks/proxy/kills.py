"""Kills the proxy in mid-traffic, and compares what it kept with the turns that its clients were answered."""

import argparse
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.proxy.processes import ADMIN, mock_upstream, proxy_command, running
from memhorizon.backends.cluster.child_process import free_port

_CONVERSATION = 10  # messages


def converse(url: str, user: str, stop: threading.Event) -> tuple[list[str], int]:
    """Retries each turn until it is answered. Returns all that was said, and the turns that a kill broke."""
    said: list[dict[str, str]] = []
    broken = set()
    with httpx.Client(trust_env=False, timeout=300) as http:
        while not stop.is_set():
            said.append({"role": "user", "content": f"Turn {len(said)} of {user}."})
            # Every other client sends no history, so a lost turn cannot be made up for by the next.
            length = 1 if int(user) % 2 else len(said) % _CONVERSATION
            while said[-1]["role"] == "user":
                try:
                    body = {"model": "m", "user": user, "messages": said[-length:]}
                    reply = http.post(f"{url}/v1/chat/completions", json=body).raise_for_status()
                    said.append(reply.json()["choices"][0]["message"])
                except httpx.TransportError as error:
                    broken |= set() if isinstance(error, httpx.ConnectError) else {len(said)}
                    time.sleep(0.2)
    return [message["content"] for message in said], len(broken)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--system", default="retrieval")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--users", type=int, default=16)
    args = parser.parse_args()
    url, stop, rng = f"http://127.0.0.1:{(port := free_port())}", threading.Event(), random.Random(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock_upstream() as upstream,
        ThreadPoolExecutor(args.users) as pool,
    ):
        command = proxy_command(Path(folder), upstream, port, args.system)
        talks = {str(user): pool.submit(converse, url, str(user), stop) for user in range(args.users)}
        for _ in range(args.kills):
            with running(command, port) as proxy:
                time.sleep(rng.uniform(1, 3))
                proxy.kill()
        stop.set()
        totals = Counter[str]()
        with running(command, port), httpx.Client(trust_env=False, headers=ADMIN) as http:
            for user, talk in talks.items():
                said, broken = talk.result()
                kept = [
                    each["text"] for each in http.get(f"{url}/memory/messages?user={user}").json()["messages"]
                ]
                lost, doubled = Counter(said) - Counter(kept), Counter(kept) - Counter(said)
                totals.update(turns=len(said) // 2, broken=broken, lost=lost.total(), doubled=doubled.total())
                totals.update(users_out_of_order=kept != said)
    print(f"{args.kills} kills:", ", ".join(f"{name} {count:,}" for name, count in totals.items()))


if __name__ == "__main__":
    main()
