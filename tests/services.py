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


def extracts_for_langmem(body):
    """A mock model that makes a memory of each new message from the user."""
    session = "\n".join(message["content"] for message in body["messages"]).partition("<session_")[2]
    messages = re.findall(r"= Human Message =+\n\n(.*?)(?=\n\n===|\n</session_)", session, re.S)
    said = [line for message in messages for line in re.findall(r"^(?:\[.*?\] )?(.{1,80})", message, re.M)]
    calls = [{"function": {"name": "Memory", "arguments": json.dumps({"content": text})}} for text in said]
    return completion(None, "tool_calls", tool_calls=calls) if calls else completion("Nothing is new.")


def extracts_for_llamaindex(body):
    """A mock model that makes a fact of each message from the user. The last message is the prompt."""
    said = [message["content"] for message in body["messages"][:-1] if message["role"] == "user"]
    facts = (re.sub(r"^\[.*?\] ", "", text)[:80] for text in said)
    return completion(f"<facts>{''.join(f'<fact>{fact}</fact>' for fact in facts)}</facts>")


PRODUCT_WRITERS = {
    "mem0": extracts_for_mem0,
    "langmem": extracts_for_langmem,
    "llamaindex": extracts_for_llamaindex,
}
