"""The Hindsight server that the histories of one process share, since it is slow to start."""

import atexit
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_IXOTH
from typing import Any
from urllib.parse import quote

import httpx

from memhorizon.backends.cluster.child_process import free_port, python_module
from memhorizon.backends.http_proxy import LOOPBACK
from memhorizon.backends.stores.products.hindsight import launcher
from memhorizon.backends.stores.products.hindsight.router import DOCUMENT_PREFIX, QUERY_PREFIX, Router
from memhorizon.core.errors import InputError, require
from memhorizon.core.process import heartbeat

_NO_TIMEOUT = 10**6  # seconds; the job's own limit applies
# Histories take turns, so one that waited for a slot that another holds would wait for ever.
_CONCURRENCY_LIMITS = [
    "DB_POOL_MAX_SIZE",
    "EMBEDDINGS_MAX_CONCURRENT_REQUESTS",
    "LLM_MAX_CONCURRENT",
    "RECALL_MAX_CONCURRENT",
    "RETAIN_MAX_CONCURRENT",
    "WORKER_MAX_SLOTS",
    "ADMISSION_RECALL_MAX_IN_FLIGHT",
    "ADMISSION_RETAIN_MAX_IN_FLIGHT",
]
_GET_POSTGRES = "install PostgreSQL with pgvector, such as conda-forge's postgresql and pgvector"


@dataclass(frozen=True)
class ServerOptions:
    version: str
    dimensions: int
    observations: bool
    rerank: bool


def find_programs(version: str) -> tuple[Path, str]:
    """Returns the folder of PostgreSQL's programs, and the path of Hindsight's server."""
    server, pg_config = shutil.which("hindsight-api"), shutil.which("pg_config")
    if not server:
        command = f"uv tool install hindsight-api-slim=={version} --with 'openai<3'"
        raise InputError(f"it needs hindsight-api on PATH; run {command}")
    if not pg_config:
        raise InputError(f"it needs pg_config on PATH; {_GET_POSTGRES}")
    listed = subprocess.check_output([pg_config, "--bindir", "--sharedir"], text=True)
    programs, shared = map(Path, listed.splitlines())
    whole = (programs / "initdb").exists() and (shared / "extension" / "vector.control").exists()
    require(whole, f"the PostgreSQL of {pg_config} has no server or no pgvector; {_GET_POSTGRES}")
    if os.geteuid() == 0 and (closed := [p for p in programs.parents if not p.stat().st_mode & S_IXOTH]):
        raise InputError(f"root runs PostgreSQL as nobody, who cannot enter {closed[0]}; move PostgreSQL")
    return programs, str(Path(server).absolute())


class HindsightServer:
    """Starts `hindsight-api` on loopback, and PostgreSQL on a private socket."""

    def __init__(self, options: ServerOptions) -> None:
        import psycopg2

        programs, server = find_programs(options.version)
        folder, port = Path(tempfile.mkdtemp(prefix="memhorizon-hindsight-")), free_port()
        database, key = str(launcher.database_folder(folder)), secrets.token_hex(24)
        self.router = Router()
        settings = _settings(options, self.router) | {
            "PORT": port,
            "TENANT_API_KEY": key,
            "DATABASE_URL": f"postgresql://{launcher.DATABASE_USER}@/postgres?host={quote(database)}",
        }
        env = {f"HINDSIGHT_API_{name}": str(value) for name, value in settings.items()}
        env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or importing LiteLLM downloads a list of prices
        self.api = httpx.Client(
            base_url=f"http://{LOOPBACK}:{port}",
            headers={"Authorization": f"Bearer {key}"},
            timeout=None,
            trust_env=False,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )
        with ExitStack() as stack:
            stack.callback(self.router.server_close)
            stack.callback(self.router.shutdown)
            arguments = [launcher.__name__, str(folder), str(programs), server]
            variables = {launcher.SETTINGS_VARIABLE: json.dumps(env)}
            self.process = stack.enter_context(python_module("Hindsight", arguments, variables, folder, 20))
            self.process.wait_until(self._answers)
            found = self.api.get("/version").json()["api_version"]
            require(found == options.version, f"{server} is version {found}; set version: {found}")
            self._database = psycopg2.connect(host=database, user=launcher.DATABASE_USER, dbname="postgres")
            self._database.autocommit = True
            stack.callback(self._database.close)
            atexit.register(stack.pop_all().close)

    def query(self, statement: str, *values: object) -> list[Any]:
        self.process.check()
        with self._database.cursor() as cursor:
            cursor.execute(statement, values)
            return list(cursor.fetchall())

    def _answers(self) -> bool:
        heartbeat.beat()
        with suppress(httpx.TransportError):
            return self.api.get("/health", timeout=5).is_success
        return False


_servers: dict[ServerOptions, HindsightServer] = {}
_starting = threading.Lock()


def shared_server(options: ServerOptions) -> HindsightServer:
    with _starting:
        if options not in _servers or _servers[options].process.popen.poll() is not None:
            _servers[options] = HindsightServer(options)
        return _servers[options]


def _settings(options: ServerOptions, router: Router) -> dict[str, object]:
    """Returns the server's settings, without their prefix. It sees none of the user's environment."""
    return {
        "HOST": LOOPBACK,
        "TENANT_EXTENSION": "hindsight_api.extensions.builtin.tenant:ApiKeyTenantExtension",
        "MCP_ENABLED": False,
        "OTEL_TRACES_ENABLED": False,
        "LLM_TRACE_ENABLED": False,  # which would store every prompt beside the memories
        "LOG_LEVEL": "warning",
        "DB_POOL_MIN_SIZE": 1,
        "LLM_PROVIDER": "openai",
        "LLM_MODEL": "memory",
        "LLM_BASE_URL": router.url,
        "LLM_API_KEY": router.key,
        "LLM_SEND_BANK_AS_USER": True,
        "LLM_STRICT_SCHEMA": True,
        "SKIP_LLM_VERIFICATION": True,
        "EMBEDDINGS_PROVIDER": "openai",
        "EMBEDDINGS_OPENAI_MODEL": "memory",
        "EMBEDDINGS_OPENAI_BASE_URL": router.url,
        "EMBEDDINGS_OPENAI_API_KEY": router.key,
        "EMBEDDINGS_OPENAI_DIMENSIONS": options.dimensions,
        "EMBEDDINGS_QUERY_PREFIX": QUERY_PREFIX,
        "EMBEDDINGS_PASSAGE_PREFIX": DOCUMENT_PREFIX,
        "RERANKER_PROVIDER": "litellm" if options.rerank else "rrf",  # a plain client for /rerank, or none
        "RERANKER_LITELLM_API_BASE": router.url,
        "RERANKER_LITELLM_API_KEY": router.key,
        "RERANKER_SEND_BANK_AS_HEADER": True,
        "ENABLE_OBSERVATIONS": options.observations,
        "RECALL_MAX_QUERY_TOKENS": 10**6,
        # The model would give the same reply again, and the endpoint retries what is worth it.
        "LLM_MAX_RETRIES": 0,
        "WORKER_MAX_RETRIES": 0,
        "CONSOLIDATION_MAX_ATTEMPTS": 1,
        "FAIL_ON_EXTRACTION_ERRORS": True,
        # Nothing may run on a timer, or end because a model is slow.
        "CONSOLIDATION_RECONCILE_INTERVAL_SECONDS": 0,
        "WORKER_POLL_INTERVAL_MS": 100,
        "LLM_TIMEOUT": _NO_TIMEOUT,
        "RERANKER_LITELLM_TIMEOUT": _NO_TIMEOUT,
        "RETAIN_WALL_TIMEOUT": _NO_TIMEOUT,
        "CONSOLIDATION_WALL_TIMEOUT": _NO_TIMEOUT,
    } | dict.fromkeys(_CONCURRENCY_LIMITS, launcher.MAX_CONNECTIONS - 10)
