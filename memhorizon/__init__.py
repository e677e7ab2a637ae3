"""How far back does a language model's memory keep working, at the same budget?"""

import importlib
from typing import TYPE_CHECKING, Any

from memhorizon.core.episode import Event
from memhorizon.core.errors import InputError
from memhorizon.core.registry import benchmark, context, store
from memhorizon.core.store import Note, Query, Services, Store
from memhorizon.core.telemetry import turn_telemetry_off

if TYPE_CHECKING:
    from memhorizon.backends.contexts.eviction import Eviction
    from memhorizon.backends.losses import stream_losses
    from memhorizon.backends.readers.slots import Block
    from memhorizon.flows.run import run
    from memhorizon.tasks.cases import Case, CaseBenchmark

__version__ = "0.1.0"
__all__ = [
    "Block",
    "Case",
    "CaseBenchmark",
    "Event",
    "Eviction",
    "InputError",
    "Note",
    "Query",
    "Services",
    "Store",
    "benchmark",
    "context",
    "run",
    "store",
    "stream_losses",
]

# Some pull in torch, MLflow and Prefect, so they load on first use.
_LAZY = {
    "Block": "memhorizon.backends.readers.slots",
    "Case": "memhorizon.tasks.cases",
    "CaseBenchmark": "memhorizon.tasks.cases",
    "Eviction": "memhorizon.backends.contexts.eviction",
    "run": "memhorizon.flows.run",
    "stream_losses": "memhorizon.backends.losses",
}

turn_telemetry_off()


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'memhorizon' has no attribute {name!r}")
