"""The proxy's own errors, in the shape that OpenAI's clients read."""

import json

from starlette.responses import Response


class ProxyError(Exception):
    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers

    @property
    def body(self) -> bytes:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error = {"message": f"memhorizon proxy: {self}", "type": kind, "param": None, "code": self.code}
        return json.dumps({"error": error}).encode()

    def response(self) -> Response:
        return Response(self.body, self.status, self.headers, "application/json")


def json_response(content: object) -> Response:
    return Response(json.dumps(content), media_type="application/json")


def expect(condition: object, message: str) -> None:
    if not condition:
        raise ProxyError(400, "invalid_request", message)
