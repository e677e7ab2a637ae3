"""The HTTP side of the metering endpoint. It checks the key, and hands each request on to be answered."""

import json
import secrets
import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from memhorizon.backends.http_proxy import LOOPBACK
from memhorizon.backends.stores.metering.relay import RefusedError

MAX_REQUEST_BYTES = 64 * 10**6
_POLL_SECONDS = 0.05  # the longest that `stop` waits


@dataclass(frozen=True)
class HttpRequest:
    path: str
    body: bytes | None  # None if its length is unknown or over the limit
    connection: socket.socket

    @property
    def is_abandoned(self) -> bool:
        """Whether its client has stopped waiting, and so will send it again or do without."""
        with selectors.DefaultSelector() as selector, suppress(ConnectionError):
            selector.register(self.connection, selectors.EVENT_READ)
            return bool(selector.select(0)) and not self.connection.recv(1, socket.MSG_PEEK)
        return True


class Server(ThreadingHTTPServer):
    """Listens on a free port of loopback, with a thread for each request."""

    request_queue_size = 256

    def __init__(self, answer: Callable[[HttpRequest], dict[str, Any]]) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.answer = answer
        self.key = f"sk-{secrets.token_hex(24)}"
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without HTTPServer's look-up of the host's name, which can be slow

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        if not self._has_key():
            self._send(401, _error("the key is wrong"))
        elif self.path == "/v1/models":
            model = {"id": "memory", "object": "model", "created": 0, "owned_by": "memhorizon"}
            self._send(200, {"object": "list", "data": [model]})
        else:
            self._send(404, _error("no such route"))

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        fits = length.isdecimal() and int(length) <= MAX_REQUEST_BYTES
        body = self.rfile.read(int(length)) if fits else None
        if not self._has_key():
            self._send(401, _error("the key is wrong"))
            return
        try:
            self._send(
                200, self.server.answer(HttpRequest(self.path.partition("?")[0], body, self.connection))
            )
        except RefusedError as error:
            self._send(400, _error(str(error)))  # which clients do not retry

    def _has_key(self) -> bool:
        given = self.headers.get("Authorization", "")
        return secrets.compare_digest(given.encode(), f"Bearer {self.server.key}".encode())

    def _send(self, status: int, body: dict[str, Any]) -> None:
        content, kind = json.dumps(body), "application/json"
        if body.get("object") == "chat.completion.chunk":  # a stream, with the whole reply in one chunk
            content, kind = f"data: {content}\n\ndata: [DONE]\n\n", "text/event-stream"
        with suppress(OSError):  # the client has gone
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content.encode())

    def log_message(self, format: str, *args: Any) -> None:
        return


def _error(message: str) -> dict[str, Any]:
    return {"error": {"message": message, "type": "invalid_request_error"}}
