"""The servers that stores talk to in tests."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from examples import service
from tests.server import completion


@contextmanager
def example_service():
    with ThreadingHTTPServer(("127.0.0.1", 0), service.Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def extracts_for_mem0(body):
    """A mock model that makes a memory of each new message from the user."""
    new = body["messages"][-1]["content"].partition("## New Messages\n")[2].partition("\n## ")[0]
    said = re.findall(r"^user: (?:\[.*?\] )?(.{1,80})", new, re.M)
    return completion(json.dumps({"memory": [{"id": str(i), "text": text} for i, text in enumerate(said)]}))
