"""Runs the proxy's server."""

import asyncio
import socket
import threading
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

from memhorizon.backends.disk import raise_open_file_limit
from memhorizon.backends.journal.folder import MemoryFolder
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.run.job import Job
from memhorizon.proxy.conversations import ConversationIndex
from memhorizon.proxy.costs import Costs
from memhorizon.proxy.errors import ProxyError
from memhorizon.proxy.lasting.index import UserIndex
from memhorizon.proxy.lasting.routes import MemoryRoutes
from memhorizon.proxy.options import ProxyOptions
from memhorizon.proxy.resources import SharedResources
from memhorizon.proxy.routes import ClientRoutes
from memhorizon.proxy.upstream import Upstream


@dataclass(frozen=True)
class RunningProxy:
    url: str
    costs: Costs
    thread: threading.Thread
    is_serial: bool  # whether only one user's stores are open at a time

    def wait(self, seconds: float) -> None:
        # Ctrl-C during a `join` marks the thread as ended, and its socket would then be closed under it.
        time.sleep(seconds)
        if not self.thread.is_alive():
            raise ServiceError("the proxy's server stopped")


def listen(options: ProxyOptions) -> socket.socket:
    host, port = options.host, options.port
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        message = f"cannot listen on {host} port {port}: {reason}; give another --host or --port"
        raise InputError(message) from None
    # asyncio sets this only on sockets of its own making. Without it, each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serve(
    options: ProxyOptions, job: Job, listener: socket.socket, folder: MemoryFolder | None = None
) -> Iterator[RunningProxy]:
    """Runs the server on a thread of its own, which leaves signals and MLflow to the caller's."""
    raise_open_file_limit()
    shared = SharedResources(job, options.idle)
    conversations = ConversationIndex(shared, options.max_conversations)
    users = UserIndex(shared, folder, options.max_conversations) if folder else None
    is_serial = users is not None and shared.isolate_plug_ins()
    config = uvicorn.Config(
        _make_app(options, conversations, users, shared.costs),
        log_level="critical",  # a traceback may quote a message
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    host, port, *_ = listener.getsockname()
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    proxy = RunningProxy(
        f"http://{f'[{host}]' if ':' in host else host}:{port}/v1", shared.costs, thread, is_serial
    )
    thread.start()
    try:
        while not server.started:
            proxy.wait(0.01)
        yield proxy
    finally:
        server.should_exit = True
        thread.join()
        shared.stopping = True
        conversations.close()
        if users:
            users.close()


def _make_app(
    options: ProxyOptions, conversations: ConversationIndex, users: UserIndex | None, costs: Costs
) -> Starlette:
    access = options.access_control()
    upstream = Upstream(options.upstream, access.upstream_key, options.timeout, costs)
    routes = ClientRoutes(access, upstream, conversations, users, costs).routes()
    routes += MemoryRoutes(users, access).routes() if users else []

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncGenerator[None]:
        sweep = asyncio.create_task(users.sweep()) if users else None
        async with upstream.lifespan(app):
            yield
        if sweep:
            sweep.cancel()

    async def on_error(request: Request, error: Exception) -> Response:
        if not isinstance(error, ProxyError):
            error = ProxyError(500, "internal_error", f"it failed with {type(error).__name__}")
        costs.add(requests_refused=int(error.status < 500))
        return error.response()

    async def no_route(request: Request, error: Exception) -> Response:
        message = "it serves POST /v1/chat/completions and GET /v1/models; the base URL ends in /v1"
        if request.url.path.startswith("/memory/"):
            message = (
                "there is no such route or method" if users else "it holds no users; start it with --memory"
            )
        return ProxyError(getattr(error, "status_code", 404), "unknown_route", message).response()

    return Starlette(
        routes=routes,
        exception_handlers={404: no_route, 405: no_route, ProxyError: on_error, Exception: on_error},
        lifespan=lifespan,
    )
