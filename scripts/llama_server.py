"""Serves a small model that calls tools, with llama.cpp on this machine, for tests and benchmarks.

As a command it prints the API's base URL, and serves until it is interrupted.
The default model is the smallest that calls tools reliably. Offered any, it calls one even if none is needed.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from memhorizon.backends.cluster.child_process import free_port

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SLOTS = 2
CONTEXT = 4096

_HOST = "127.0.0.1"
_CONVERTER = Path(__file__).resolve().with_name("convert_to_gguf.py")
_TEMPLATE = _CONVERTER.with_name("smollm2_tools.jinja")
_PROMPT_CACHE_MIB = 2048  # for prompts that have left their slot; llama.cpp's default is 8,192
_START_SECONDS = 300
_STOP_SECONDS = 10
_INSTALL = (
    "install it with `micromamba create -y -p DIR -c conda-forge 'llama.cpp=*=cpu*'`, "
    "and set LLAMA_SERVER to DIR/bin/llama-server"
)


class LlamaServerError(RuntimeError):
    """The server could not be started."""


@contextmanager
def llama_server(
    model: str = MODEL, *, slots: int = SLOTS, context: int = CONTEXT, threads: int | None = None
) -> Iterator[str]:
    """Yields the API's base URL. `slots` requests run at once, each with `context` tokens of its own.

    By default it has a thread for each core, which is slower than one thread if the cores are busy.
    """
    if min(slots, context) < 1:
        raise LlamaServerError(f"slots is {slots} and context is {context}; both must be above 0")
    program, weights, port = find_program(), gguf_file(model), free_port()
    options = {
        "--model": weights,
        "--alias": model,
        "--chat-template-file": _TEMPLATE,
        "--host": _HOST,
        "--port": port,
        "--parallel": slots,
        "--ctx-size": slots * context,
        "--threads": threads or -1,
        "--cache-ram": _PROMPT_CACHE_MIB,
    }
    command = [program, "--jinja", "--no-webui", "--no-kv-unified", "--offline"]
    command += [str(part) for option in options.items() for part in option]
    # llama.cpp also takes options from variables, among them a key and tools that run commands.
    env = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)
        try:
            if fault := _wait_until_ready(server, port):
                log.seek(0)
                last_lines = log.read().decode(errors="replace").splitlines()[-20:]
                raise LlamaServerError("\n".join([f"llama-server {fault}", *last_lines]))
            yield f"http://{_HOST}:{port}/v1"
        finally:
            _stop(server)


def find_program() -> str:
    """Returns the absolute path of the program that LLAMA_SERVER names, or else of llama-server on PATH."""
    name = os.environ.get("LLAMA_SERVER") or "llama-server"
    if not (found := shutil.which(name)):
        raise LlamaServerError(f"no program {name} was found; {_INSTALL}")
    return str(Path(found).absolute())


def gguf_file(model: str = MODEL) -> Path:
    """Returns the model's file in the cache. The first call downloads and converts the model."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "memhorizon"
    path = cache / f"{model.replace('/', '--')}.Q8_0.gguf"
    if not path.exists():
        print(f"Converting {model} to {path}", file=sys.stderr)
        # A process of its own gives the weights' memory back when it ends.
        command = [sys.executable, str(_CONVERTER), model, str(path)]
        if subprocess.run(command, check=False).returncode:
            raise LlamaServerError(f"{model} could not be converted; the reason is above")
    return path


def _wait_until_ready(server: subprocess.Popen[bytes], port: int) -> str | None:
    """Returns what went wrong, or None once the model is loaded."""
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False) as client:  # no proxy
        while time.monotonic() < deadline:
            if server.poll() is not None:
                return f"ended with status {server.returncode}"
            with suppress(httpx.TransportError):
                if client.get(f"http://{_HOST}:{port}/health").is_success:
                    return None
            time.sleep(0.1)
    return f"was not ready after {_START_SECONDS} seconds"


def _stop(server: subprocess.Popen[bytes]) -> None:
    try:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(_STOP_SECONDS)
    finally:
        server.kill()
        server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a SmolLM2 model on the hub (%(default)s)")
    parser.add_argument("--slots", type=int, default=SLOTS, help="requests that run at once (%(default)s)")
    parser.add_argument("--context", type=int, default=CONTEXT, help="tokens for each slot (%(default)s)")
    parser.add_argument("--threads", type=int, help="by default, one for each core")
    options = vars(parser.parse_args())
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), llama_server(**options) as url:
            print(url, flush=True)
            os.wait()  # the server is the only child
            raise LlamaServerError("llama-server ended unexpectedly")
    except LlamaServerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
