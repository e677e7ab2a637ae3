"""Passes each model request of the shared Hindsight server to the metering endpoint of its history."""

import json
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

import httpx

from memhorizon.backends.http_proxy import LOOPBACK
from memhorizon.backends.stores.metering.endpoint import MeteringEndpoint
from memhorizon.backends.stores.metering.server import HttpRequest
from memhorizon.core.store import Services

# Hindsight puts these before the texts that it embeds. The endpoint adds the model's own prompts instead.
QUERY_PREFIX, DOCUMENT_PREFIX = "query|", "document|"
_BANK_HEADER = "X-Hindsight-Bank-Id"
# Its embedding client sends a request again after 60 s of silence, and a slow model can hold one up longer.
_KEEP_ALIVE_SECONDS = 20.0


class RerankingEndpoint(MeteringEndpoint):
    """A metering endpoint that also answers /v1/rerank, in Cohere's format."""

    def __init__(self, services: Services, reply_tokens: int, embedding_model: str, reranker: str) -> None:
        self._reranker = reranker
        super().__init__(services, reply_tokens=reply_tokens, embedding_model=embedding_model)

    def _answer(self, request: HttpRequest) -> dict[str, Any]:
        if request.path != "/v1/rerank" or request.body is None:
            return super()._answer(request)
        body = json.loads(request.body)
        logits = self._services.score_pairs(self._reranker, [(body["query"], t) for t in body["documents"]])
        scores = logits.double().sigmoid().tolist()
        return {"results": [{"index": index, "relevance_score": score} for index, score in enumerate(scores)]}


class Router(ThreadingHTTPServer):
    """Hindsight names the bank in each request. One for a bank that is not in `endpoints` is refused."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_address[1]}/v1"
        self.key = secrets.token_hex(24)
        self.endpoints: dict[str, MeteringEndpoint] = {}  # by bank
        self.client = httpx.Client(timeout=None, trust_env=False, limits=httpx.Limits(max_connections=None))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without HTTPServer's look-up of the host's name, which can be slow


class _Handler(BaseHTTPRequestHandler):
    server: Router

    def do_POST(self) -> None:
        given = self.headers.get("Authorization", "")
        if not secrets.compare_digest(given.encode(), f"Bearer {self.server.key}".encode()):
            self.send_error(401)
            return
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        endpoint = self.server.endpoints.get(body.get("user") or self.headers.get(_BANK_HEADER, ""))
        if endpoint is None:
            self.send_error(400, "the request names no open history")
            return
        for prefix in (QUERY_PREFIX, DOCUMENT_PREFIX):
            if "input" in body and all(text.startswith(prefix) for text in body["input"]):
                body |= {"model": prefix[:-1], "input": [text.removeprefix(prefix) for text in body["input"]]}
                break
        url, key = endpoint.url + self.path.removeprefix("/v1"), f"Bearer {endpoint.key}"
        # An error means that the history or the server has ended.
        with suppress(OSError, httpx.TransportError), ThreadPoolExecutor(1) as pool:
            post = self.server.client.post
            pending = pool.submit(post, url, content=json.dumps(body), headers={"Authorization": key})
            while wait([pending], _KEEP_ALIVE_SECONDS).not_done:
                self.wfile.write(b"HTTP/1.1 102 Processing\r\n\r\n")
            reply = pending.result()
            self.send_response(reply.status_code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

    def log_message(self, format: str, *args: Any) -> None:
        return
