"""Decides who may use the proxy, how large a request may be, and whose key goes upstream."""

import hmac
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request

from memhorizon.backends.journal.folder import PROXY_KEY, MemoryFolder
from memhorizon.core.suite.endpoint import ADMIN_KEY_VARIABLE
from memhorizon.proxy.errors import ProxyError, expect

_CREDENTIALS = ("authorization", "openai-organization", "openai-project")


@dataclass(frozen=True)
class AccessControl:
    max_body: int
    key: str = field(default="", repr=False)  # that clients must send
    upstream_key: str = field(default="", repr=False)
    admin_key: str = field(default="", repr=False)  # for the routes that show and change what is held

    def authorize(self, request: Request) -> dict[str, str]:
        """Checks the client's key or host. Returns the credentials to send upstream."""
        if self.key:
            if not _has_key(request, self.key):
                raise ProxyError(401, "invalid_api_key", "the API key is missing, or is not the proxy's")
        elif not _is_loopback_header(request.headers.get("host", "")):
            # A web page can reach loopback under a name of its own (DNS rebinding).
            message = "without --key-env, it answers only as localhost or 127.0.0.1"
            raise ProxyError(403, "wrong_host", message)
        if self.key or self.upstream_key:
            return {"authorization": f"Bearer {self.upstream_key}"} if self.upstream_key else {}
        passed = {name: request.headers[name] for name in _CREDENTIALS if name in request.headers}
        for name, value in passed.items():
            expect(value.isascii() and value.isprintable(), f"the {name} header is not plain ASCII")
        return passed

    def authorize_admin(self, request: Request) -> None:
        if not self.admin_key:
            raise ProxyError(
                403, "no_admin_key", f"these routes are off; set {ADMIN_KEY_VARIABLE} and start it again"
            )
        if not _has_key(request, self.admin_key):
            raise ProxyError(401, "invalid_api_key", "the API key is missing, or is not the admin key")

    def key_id(self, client_key: str, folder: MemoryFolder) -> str:
        """Names the key within which users are told apart. That of --key-env can change, and they stay."""
        return PROXY_KEY if self.key else folder.key_id(client_key)

    async def read_body(self, request: Request) -> bytes:
        # A browser needs a CORS preflight to send JSON to another site, and the proxy grants none.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise ProxyError(415, "wrong_content_type", "send the body with Content-Type: application/json")
        self._check_size(int(request.headers.get("content-length", 0)))
        content = bytearray()
        try:
            async for chunk in request.stream():
                content += chunk
                self._check_size(len(content))
        except ClientDisconnect:
            raise ProxyError(400, "invalid_request", "the body broke off") from None
        return bytes(content)

    def _check_size(self, size: int) -> None:
        if size > self.max_body:
            message = f"the body is over {self.max_body:,} bytes; see --max-body"
            raise ProxyError(413, "request_too_large", message)


def _has_key(request: Request, key: str) -> bool:
    return hmac.compare_digest(bearer_token(request.headers.get("authorization", "")).encode(), key.encode())


def bearer_token(authorization: str) -> str:
    scheme, _, key = authorization.partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _is_loopback_header(header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{header}").hostname or "")
    except ValueError:
        return False
