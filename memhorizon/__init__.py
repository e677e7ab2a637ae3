"""How far back does a language model's memory keep working, at the same budget?"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from memhorizon.core.benchmark import Benchmark, BenchmarkSetup, Shard, Thresholds, Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import (
    Answer,
    Clue,
    EndConversation,
    Episode,
    Event,
    Forget,
    Passage,
    Probes,
    Question,
    Script,
    Search,
    Toolset,
    Turn,
)
from memhorizon.core.errors import InputError
from memhorizon.core.run.versions import VERSION
from memhorizon.core.sample import Sample
from memhorizon.core.store import Note, Query, Services, Store
from memhorizon.core.suite.registry import benchmark, context, store
from memhorizon.core.tools import Call, Tool
from memhorizon.telemetry import turn_telemetry_off

if TYPE_CHECKING:
    from memhorizon.analysis.regression.compare import compare
    from memhorizon.analysis.regression.sources import open_run
    from memhorizon.backends.contexts.head_policy import HeadEviction
    from memhorizon.backends.contexts.slot_policy import Eviction
    from memhorizon.backends.engine.cache.slot_cache import Block
    from memhorizon.backends.engine.compression.cached_layer import CachedLayer
    from memhorizon.backends.losses import stream_losses
    from memhorizon.core.text.words import search_terms
    from memhorizon.flows.launch import pick, run
    from memhorizon.tasks.benchmarks.cases import Case, CaseBenchmark

__version__ = VERSION
# fmt: off
__all__ = [  # noqa: RUF022
    "InputError", "pick", "run", "open_run", "compare", "stream_losses",
    # For a store.
    "Event", "Note", "Query", "Services", "Store", "search_terms", "store",
    # For a KV cache eviction policy.
    "Block", "CachedLayer", "Eviction", "HeadEviction", "context",
    # For a benchmark.
    "Benchmark", "BenchmarkSetup", "Case", "CaseBenchmark", "Shard", "Thresholds", "Work", "benchmark",
    # For its episodes: their data, and the steps that they can yield.
    "Answer", "Call", "Clue", "Episode", "Question", "Sample", "Tokenizer", "Tool",
    "EndConversation", "Forget", "Passage", "Probes", "Script", "Search", "Toolset", "Turn",
]
# fmt: on

# These pull in large libraries, such as torch, so they are imported on first use.
_LAZY = {
    "Block": "memhorizon.backends.engine.cache.slot_cache",
    "CachedLayer": "memhorizon.backends.engine.compression.cached_layer",
    "Case": "memhorizon.tasks.benchmarks.cases",
    "CaseBenchmark": "memhorizon.tasks.benchmarks.cases",
    "Eviction": "memhorizon.backends.contexts.slot_policy",
    "HeadEviction": "memhorizon.backends.contexts.head_policy",
    "compare": "memhorizon.analysis.regression.compare",
    "open_run": "memhorizon.analysis.regression.sources",
    "pick": "memhorizon.flows.launch",
    "run": "memhorizon.flows.launch",
    "search_terms": "memhorizon.core.text.words",
    "stream_losses": "memhorizon.backends.losses",
}

turn_telemetry_off()
# Importing bm25s starts JAX if that is installed, and JAX would take 75% of the GPU from the model.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'memhorizon' has no attribute {name!r}")
