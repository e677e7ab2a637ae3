"""Starts the proxy and a mock upstream. Run as a module, it is that mock."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from memhorizon.backends.cluster.child_process import free_port

ADMIN_KEY = "benchmark-admin-key"
ADMIN = {"Authorization": f"Bearer {ADMIN_KEY}", "X-Client-Key": ""}


async def _complete(request: Request) -> Response:
    """Its reply has the prompt in a field of its own, so that the client can check it."""
    messages = json.loads(await request.body())["messages"]
    message = {"role": "assistant", "content": f"Reply to {messages[-1]['content'].splitlines()[-1]}"}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    return JSONResponse(
        {"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}, "prompt": messages}
    )


@contextmanager
def running(command: list[str], port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Yields the process once it answers."""
    environment = os.environ | {"MEMHORIZON_ADMIN_KEY": ADMIN_KEY}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
                    break
                time.sleep(0.1)
            yield process
        finally:
            process.terminate()


@contextmanager
def mock_upstream() -> Iterator[str]:
    port = free_port()
    with running([sys.executable, "-m", "benchmarks.proxy.processes", str(port)], port):
        yield f"http://127.0.0.1:{port}"


def proxy_command(folder: Path, upstream: str, port: int, system: str = "retrieval") -> list[str]:
    flags = {
        "system": system,
        "upstream": f"{upstream}/v1",
        "port": port,
        "memory": folder / "memory",
        "home": folder,
    }
    return [
        sys.executable,
        "-m",
        "memhorizon",
        "proxy",
        *(f"--{name}={value}" for name, value in flags.items()),
    ]


if __name__ == "__main__":
    app = Starlette(routes=[Route("/v1/chat/completions", _complete, methods=["POST"])])
    uvicorn.run(app, port=int(sys.argv[1]), log_level="critical")
