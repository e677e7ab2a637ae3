"""A mock OpenAI-compatible server on loopback, for the faults that a real one will not make on demand."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def completion(text="ok", finish="stop", usage=(100, 10), **message):
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": text} | message,
    }
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return 200, {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [choice],
        "usage": counts,
    }


def tool_call(name, arguments):
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return completion(None, "tool_calls", tool_calls=[call])


def error(status, message="no", **headers):
    return (
        status,
        {"error": {"message": message}},
        {name.replace("_", "-"): value for name, value in headers.items()},
    )


def in_turn(*replies):
    """The last reply repeats."""
    rest = list(replies)
    return lambda _: rest.pop(0) if len(rest) > 1 else rest[0]


@contextmanager
def serving(reply=lambda body: completion()):
    seen, lock = (
        SimpleNamespace(bodies=[], keys=[], times=[], open=0, most_open=0, reply=reply),
        threading.Lock(),
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                seen.bodies.append(body)
                seen.keys.append(self.headers["Authorization"])
                seen.times.append(time.monotonic())
                seen.open += 1
                seen.most_open = max(seen.most_open, seen.open)
            status, content, *headers = seen.reply(body)
            with lock:
                seen.open -= 1
            data = content.encode() if isinstance(content, str) else json.dumps(content).encode()
            with suppress(OSError):
                self.send_response(status)
                for name, value in ({"Content-Type": "application/json"} | (headers or [{}])[0]).items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        seen.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield seen
        finally:
            server.shutdown()
