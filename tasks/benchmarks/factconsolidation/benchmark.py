"""The options of `factconsolidation`, and how they become shards."""

from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from memhorizon.core.benchmark import Benchmark, BenchmarkSetup, Shard
from memhorizon.core.errors import error_context
from memhorizon.core.suite.options import Unique
from memhorizon.core.suite.registry import benchmark
from memhorizon.tasks.benchmarks.chat.timeline import MaxTokens
from memhorizon.tasks.benchmarks.factconsolidation.protocol import FactConsolidationProtocol
from memhorizon.tasks.benchmarks.official.checkout import Checkout
from memhorizon.tasks.benchmarks.official.shards import official_shards
from memhorizon.tasks.datasets.io.hub import find_data

Subset = Literal["sh_6k", "sh_32k", "sh_64k", "sh_262k", "mh_6k", "mh_32k", "mh_64k", "mh_262k"]


@benchmark("factconsolidation")
@dataclass
class FactConsolidation(Benchmark):
    """MemoryAgentBench's conflict task (arXiv 2507.05257), with its own prompts and metrics."""

    pooled = True

    data: str  # the split Conflict_Resolution, as Parquet or JSON
    checkout: str  # your clone of HUST-AI-HYZ/MemoryAgentBench
    subsets: Unique[Subset] = ()  # single-hop or multi-hop, at a length; by default all in the file
    limit: PositiveInt | None = None
    max_tokens: MaxTokens | None = None

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        with error_context("checkout"):
            checkout = Checkout.find(self.checkout, FactConsolidationProtocol.repository, setup)
            protocol = FactConsolidationProtocol.read(checkout)
        with error_context("data"):
            path = find_data(self.data, setup.folder)
            return [*official_shards(protocol, path, setup, self.limit, self.max_tokens, self.subsets)]
