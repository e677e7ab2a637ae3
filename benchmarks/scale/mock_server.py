"""A mock OpenAI-compatible server with a fixed latency and a fixed number of slots. It logs each request.

A reply depends on its prompt alone. It is a control for measuring the harness, and no model.
"""

import argparse
import asyncio
import hashlib
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from memhorizon.backends.cluster.child_process import free_port

_CHARS_PER_TOKEN = 4
_CHOICE = "Reply with exactly one of these, and nothing else: "


def reply_to(body: dict[str, Any], digest: str) -> str:
    """Judges by the reference's last word, chooses an agent's calls, and otherwise repeats the prompt."""
    last = body["messages"][-1]["content"]
    if body["messages"][0]["content"].startswith("You grade one answer"):
        case = json.loads(last)
        wanted = re.findall(r"\w+", (case["reference"] or "not").lower())[-1:]
        return "yes" if set(wanted) <= set(re.findall(r"\w+", case["answer"].lower())) else "no"
    words, number = re.findall(r"\w+", last), int(digest[:8], 16)
    history, _, options = last.partition(_CHOICE)
    if "(" in options and number % 10:
        return _choose_call(history, json.loads(f"[{options}]"), at_random=number % 10 == 1)
    text = " ".join(words[number % len(words) :][: min(4 + number % 40, body.get("max_tokens", 99) // 2)])
    if "response_format" in body and '"memory"' in body["messages"][0]["content"]:  # Mem0's extraction
        return json.dumps({"memory": [{"id": "0", "text": text}] * (number % 2)})
    return f"{text}."


def _choose_call(history: str, calls: list[str], *, at_random: bool) -> str:
    """Returns the call that shares the most words with the last request."""
    asked = set(re.findall(r"[a-z0-9]+", history.lower().rstrip().rpartition("\n")[2]))
    if at_random:
        return calls[len(history) % len(calls)]
    return max(calls, key=lambda call: len(asked & set(re.findall(r"[a-z0-9]+", call.lower()))))


def make_app(seconds: float, slots: int, overflow: str) -> Starlette:
    log: list[dict[str, Any]] = []
    free = asyncio.Semaphore(slots)

    async def complete(request: Request) -> JSONResponse:
        body = await request.json()
        if overflow == "429" and free.locked():
            return JSONResponse({"error": {"message": "too many requests"}}, 429)
        prompt = json.dumps([body["model"], body["messages"]])
        digest = hashlib.sha256(prompt.encode()).hexdigest()
        text = reply_to(body, digest)
        tools = json.dumps(body["tools"]) if "tools" in body else ""
        read = (len(tools) + sum(len(message["content"]) for message in body["messages"])) // _CHARS_PER_TOKEN
        usage = {"prompt_tokens": read, "completion_tokens": len(text.split())}
        # It is billed from here on, even if nobody waits for the reply.
        log.append(entry := {"prompt": digest, "model": body["model"], "began": time.time(), **usage})
        async with free:
            await asyncio.sleep(seconds)
        entry["ended"] = time.time()
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        head = {"id": "1", "object": "chat.completion", "created": 0, "model": body["model"]}
        return JSONResponse(
            head | {"choices": [choice], "usage": usage | {"total_tokens": sum(usage.values())}}
        )

    async def show_log(request: Request) -> JSONResponse:
        return JSONResponse(log[int(request.query_params.get("from", 0)) :])

    return Starlette(
        routes=[Route("/v1/chat/completions", complete, methods=["POST"]), Route("/log", show_log)]
    )


@dataclass(frozen=True)
class Mock:
    address: str

    @property
    def url(self) -> str:
        return f"{self.address}/v1"

    def log(self, start: int = 0) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = httpx.get(f"{self.address}/log?from={start}", trust_env=False).json()
        return entries


@contextmanager
def mock_server(seconds: float = 0.5, slots: int = 64, overflow: str = "queue") -> Iterator[Mock]:
    port = free_port()
    options = ["--port", port, "--seconds", seconds, "--slots", slots, "--overflow", overflow]
    with subprocess.Popen([sys.executable, "-P", __file__, *map(str, options)]) as process:
        try:
            mock = Mock(f"http://127.0.0.1:{port}")
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    mock.log()
                    break
                time.sleep(0.1)
            yield mock
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--overflow", choices=["queue", "429"], default="queue")
    args = parser.parse_args()
    app = make_app(args.seconds, args.slots, args.overflow)
    uvicorn.run(app, host="127.0.0.1", port=args.port, log_level="critical")


if __name__ == "__main__":
    main()
