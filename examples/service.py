"""A memory service for the `http` store, on loopback: python examples/service.py 8100

It keeps each event, and has the system's memory model shorten a long one if the budget allows.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

MAX_CHARS = 200

histories: dict[str, dict[str, tuple[str, str | None]]] = {}  # each event's text and user, by its id
models: dict[str, dict[str, str] | None] = {}  # each history's metered endpoint


def shorten(text: str, model: dict[str, str] | None) -> str:
    if model and len(text) > MAX_CHARS:
        messages = [{"role": "user", "content": f"Say this in one short sentence:\n{text[:2000]}"}]
        body = json.dumps({"messages": messages, "max_tokens": 40}).encode()
        request = Request(
            f"{model['url']}/chat/completions", body, {"Authorization": f"Bearer {model['key']}"}
        )
        with build_opener(ProxyHandler({})).open(request) as response:
            text = json.load(response)["choices"][0]["message"]["content"]
    return text[:MAX_CHARS]


def answer(route: str, body: dict[str, Any]) -> dict[str, Any] | None:
    events = histories.setdefault(body["history"], {})
    match route:
        case "/open":
            models[body["history"]] = body["model"] if body["budget"]["write_tokens"] != 0 else None
            return {}
        case "/write":
            event = body["event"]
            events[event["id"]] = shorten(event["text"], models[body["history"]]), event["user"]
            return {}
        case "/read":
            asked, asker = set(re.findall(r"\w+", body["query"]["text"])), body["query"]["user"]
            texts = {name: text for name, (text, user) in events.items() if user in (None, asker)}
            ranked = sorted(texts, key=lambda name: len(asked & set(re.findall(r"\w+", texts[name]))))
            return {"notes": [{"text": texts[name], "sources": [name]} for name in ranked[-1:]]}
        case "/size":
            return {"bytes": sum(len((name + text).encode()) for name, (text, _) in events.items())}
        case "/forget":
            events.pop(body["event_id"], None)
            return {}
        case "/close":
            del histories[body["history"]], models[body["history"]]
            return {}
    return None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        reply = answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        content = json.dumps(reply).encode()
        self.send_response(404 if reply is None else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        return


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
