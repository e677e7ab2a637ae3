import ssl
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import pytest

from memhorizon.backends.journal.folder import serving_folder
from memhorizon.proxy import server
from memhorizon.proxy.options import ProxyOptions
from tests.proxy.talk import ADMIN, SPIES
from tests.server import serving

TLS = ssl.create_default_context()  # loading the certificates for each client is slow


@pytest.fixture(scope="session")
def session_client():
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url="", api_key="sk-client", max_retries=0, http_client=http) as client:
        yield client


@pytest.fixture
def upstream():
    with serving() as seen:
        yield seen


@pytest.fixture
def start(upstream, model_folder, session_client, monkeypatch):
    """Starts the real server on loopback, in front of the mock."""
    SPIES.clear()
    monkeypatch.setenv("MEMHORIZON_ADMIN_KEY", ADMIN)
    usual = {
        "system": "tests.proxy.talk:Spy",
        "upstream": upstream.url,
        "budget": "{window: 256, read_tokens: 96}",
        "tokenizer": str(model_folder),
        "host": "127.0.0.1",
        "port": 0,
        "key_env": None,
        "upstream_key_env": None,
        "max_body": "1MB",
        "max_conversations": 8,
        "timeout": 30,
    }
    with ExitStack() as stack:

        def started(**changes):
            proxy_options = ProxyOptions(**usual | changes)
            (job,) = proxy_options.plan().jobs
            listener = stack.enter_context(server.listen(proxy_options))
            folder = proxy_options.memory and stack.enter_context(serving_folder(Path(proxy_options.memory)))
            proxy = stack.enter_context(server.serve(proxy_options, job, listener, folder))
            client = session_client.with_options(base_url=proxy.url)

            def ask(*messages, key="sk-client", **options):
                asking = client.with_options(api_key=key).chat.completions
                return asking.create(**{"model": "m", "messages": messages} | options)

            http = stack.enter_context(
                httpx.Client(base_url=proxy.url, trust_env=False, verify=TLS, timeout=30)
            )

            def admin(method, route, body=None, key=ADMIN, headers=None, **query):
                url = f"{proxy.url.removesuffix('/v1')}/memory/{route}"
                headers = {"Authorization": f"Bearer {key}"} | (headers or {})
                return http.request(method, url, json=body, params=query, headers=headers)

            return SimpleNamespace(
                url=proxy.url,
                client=client,
                ask=ask,
                http=http,
                admin=admin,
                costs=proxy.costs,
                stop=stack.close,
            )

        yield started
