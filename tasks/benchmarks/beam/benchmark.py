"""The options of `beam`, and how they become shards."""

from dataclasses import dataclass

from pydantic import PositiveInt

from memhorizon.core.benchmark import Benchmark, BenchmarkSetup, Shard
from memhorizon.core.errors import InputError, error_context
from memhorizon.core.suite.paths import find_path
from memhorizon.core.suite.registry import benchmark
from memhorizon.tasks.benchmarks.beam.protocol import BeamProtocol
from memhorizon.tasks.benchmarks.chat.timeline import MaxTokens
from memhorizon.tasks.benchmarks.official.checkout import Checkout
from memhorizon.tasks.benchmarks.official.shards import official_shards


@benchmark("beam")
@dataclass
class Beam(Benchmark):
    """BEAM (arXiv 2510.27246), with its own prompts and metrics. It needs a `judge`."""

    pooled = True
    needs_judge = True

    data: str  # a size's folder, such as BEAM/chats/100K, or one chat's folder in it
    checkout: str  # your clone of mohammadtavakoli78/BEAM
    limit: PositiveInt | None = None
    max_tokens: MaxTokens | None = None

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        with error_context("checkout"):
            protocol = BeamProtocol.read(Checkout.find(self.checkout, BeamProtocol.repository, setup))
        with error_context("data"):
            if (path := find_path(self.data, setup.folder)) is None:
                raise InputError(f"there is no folder {self.data}; check the path")
            return [*official_shards(protocol, path, setup, self.limit, self.max_tokens)]
