"""Opens the real `graphiti-core` on a database in memory, with its clients at the metering endpoint."""

import asyncio
import json
import logging
import os
import warnings
from collections.abc import Coroutine
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from pydantic import ValidationError

from memhorizon.backends.footprint import payload_bytes
from memhorizon.backends.stores.metering.endpoint import MeteringEndpoint
from memhorizon.backends.stores.products.common import own_errors
from memhorizon.core.errors import ServiceError
from memhorizon.core.meter import Unmetered
from memhorizon.core.store import Services

T = TypeVar("T")

_MAX_DATABASE_BYTES = 2**34  # Kuzu reserves address space for these, by default 8 TB for each history
_MAX_DIMENSIONS = 2**16  # Graphiti cuts every vector to this length, by default 1,024
_FLOAT_BYTES = 4


class UnusableReplyError(ServiceError):
    """Graphiti could not use its model's reply."""


class GraphitiClient(Unmetered):
    """One history's `Graphiti` object. Its coroutines must be given to `run`."""

    def __init__(self, services: Services, reply_tokens: int, embedding_model: str) -> None:
        _import_graphiti()
        from graphiti_core import Graphiti
        from graphiti_core.cross_encoder import OpenAIRerankerClient
        from graphiti_core.embedder import OpenAIEmbedder, OpenAIEmbedderConfig
        from graphiti_core.llm_client import LLMConfig
        from graphiti_core.llm_client.openai_generic_client import OpenAIGenericClient
        from openai import AsyncOpenAI

        self._driver = _open_database()
        self._loop = asyncio.new_event_loop()
        self._endpoint = MeteringEndpoint(
            services, reply_tokens=reply_tokens, embedding_model=embedding_model
        )
        self._api = AsyncOpenAI(
            base_url=self._endpoint.url, api_key=self._endpoint.key, timeout=None, max_retries=0
        )
        model: Any = OpenAIGenericClient(LLMConfig(model="memory"), client=self._api, max_tokens=reply_tokens)
        _ask_only_once(model)
        self.graphiti: Any = Graphiti(
            graph_driver=self._driver,
            llm_client=model,
            embedder=OpenAIEmbedder(OpenAIEmbedderConfig(embedding_dim=_MAX_DIMENSIONS), self._api),
            cross_encoder=OpenAIRerankerClient(client=self._api),  # which `search` never calls
            max_coroutines=1,
        )

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        def finish() -> T:
            with own_errors("Graphiti"):
                return self._loop.run_until_complete(_with_its_tasks(coroutine))

        return self._endpoint.call(finish)

    def episodes_shown(self, group: str, time: datetime) -> list[Any]:
        """Returns the earlier episodes that the model will see beside a new one."""
        from graphiti_core.search.search_utils import RELEVANT_SCHEMA_LIMIT

        return list(self.run(self.graphiti.retrieve_episodes(time, RELEVANT_SCHEMA_LIMIT, [group])))

    def search(self, query: str, groups: list[str], count: int, hops: int) -> list[Any]:
        """Without `hops` it is `Graphiti.search`. That keeps its limit in a global, which writes use too."""
        from graphiti_core.search.search_config import EdgeSearchConfig, EdgeSearchMethod, SearchConfig

        methods = [EdgeSearchMethod.bm25, EdgeSearchMethod.cosine_similarity]
        if hops:
            methods.append(EdgeSearchMethod.bfs)
        edges = EdgeSearchConfig(search_methods=methods, bfs_max_depth=hops)
        config = SearchConfig(edge_config=edges, limit=count)
        return list(self.run(self.graphiti.search_(query, config, groups)).edges)

    def delete_edge(self, uuid: str) -> None:
        from graphiti_core.edges import Edge

        self.run(Edge.delete_by_uuids(self._driver, [uuid]))

    def query(self, cypher: str, **parameters: object) -> list[dict[str, Any]]:
        return list(self.run(self._driver.execute_query(cypher, **parameters))[0])

    def stored_bytes(self) -> int:
        """Returns the bytes of the properties of all nodes and edges, with vectors at Kuzu's precision."""
        rows = [*self.query("MATCH (x) RETURN x"), *self.query("MATCH ()-[x]->() RETURN x")]
        return sum(
            _FLOAT_BYTES * len(value) if name.endswith("_embedding") else payload_bytes(value)
            for row in rows
            for name, value in row["x"].items()
            if value is not None and not name.startswith("_")
        )

    def close(self) -> None:
        self._endpoint.close()
        if not self._loop.is_running():  # as it still is after an interrupt
            self._loop.run_until_complete(self._api.close())
            self._loop.close()
            self._driver.client.close()
            self._driver.db.close()


async def _with_its_tasks(coroutine: Coroutine[Any, Any, T]) -> T:
    """When one of Graphiti's concurrent steps fails, the others go on. They must not reach a later call."""
    try:
        return await coroutine
    except ValidationError as error:  # JSON that does not fit the schema
        raise UnusableReplyError(str(error)) from None
    finally:
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.gather(*others, return_exceptions=True)


def _ask_only_once(model: Any) -> None:
    """After a reply that is no JSON, Graphiti would wait for up to two minutes, and get the same again."""
    from graphiti_core.llm_client.errors import EmptyResponseError

    async def ask(*arguments: Any, **options: Any) -> dict[str, Any]:
        with suppress(json.JSONDecodeError, EmptyResponseError):
            if isinstance(reply := await model._generate_response(*arguments, **options), dict):
                return reply
        raise UnusableReplyError("the model's reply is no JSON object")

    model._generate_response_with_retry = ask


def _import_graphiti() -> None:
    """Imports Graphiti without telemetry, and without the .env file that it would load."""
    os.environ["GRAPHITI_TELEMETRY_ENABLED"] = "false"
    os.environ["PYTHON_DOTENV_DISABLED"], before = "1", os.environ.get("PYTHON_DOTENV_DISABLED", "")
    try:
        import graphiti_core  # noqa: F401
    finally:
        os.environ["PYTHON_DOTENV_DISABLED"] = before
    logging.getLogger("graphiti_core").setLevel(logging.CRITICAL)  # it logs each fault of its model


def _open_database() -> Any:
    import kuzu
    from graphiti_core.driver.driver import GraphProvider
    from graphiti_core.driver.kuzu_driver import KuzuDriver
    from graphiti_core.graph_queries import get_fulltext_indices

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        driver: Any = KuzuDriver()
    driver.client.close()
    driver.db.close()  # the driver takes no options for its database, so it is replaced
    driver.db = kuzu.Database(":memory:", max_db_size=_MAX_DATABASE_BYTES, max_num_threads=1)
    driver.setup_schema()
    # The driver makes no keyword index, and only that of the edges is searched. With that of the entities,
    # Kuzu 0.11.3 crashes the process on deleting one whose summary has changed.
    (index,) = (each for each in get_fulltext_indices(GraphProvider.KUZU) if "edge_name_and_fact" in each)
    with kuzu.Connection(driver.db) as connection:
        connection.execute(index)
    driver.client = kuzu.AsyncConnection(driver.db, max_concurrent_queries=1)
    driver._database = ""  # `add_episode` reads it, and this driver does not set it
    execute = driver.execute_query
    # All users share the index, so its matches must be filtered by user before the query's own LIMIT.
    driver.execute_query = lambda cypher, **values: execute(cypher.replace(", TOP := $limit", ""), **values)
    return driver
