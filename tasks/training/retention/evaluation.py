"""Measures retention policies in the real store, which evicts in a policy's order whenever it is full."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, stdev
from types import SimpleNamespace
from typing import Any

from pydantic import ByteSize
from safetensors.torch import save
from torch import Tensor

from memhorizon.backends.footprint import payload_bytes
from memhorizon.backends.stores.common.text import compress_text
from memhorizon.backends.stores.retention.exact import optimal_value
from memhorizon.backends.stores.retention.rules import Item, Resize
from memhorizon.backends.stores.retention.selection import Quota, feasible, select
from memhorizon.backends.stores.retention.store import Retention
from memhorizon.core.budget import Budget
from memhorizon.core.process import heartbeat
from memhorizon.core.training.weights import Weights
from memhorizon.tasks.training.retention.environment import Outcome, mean_outcome
from memhorizon.tasks.training.retention.histories import CHECKPOINTS, History

_EMPTY_BYTES = 240  # about what the store takes with no memories
_EXACT_ITEMS = 20  # in the knapsacks that are also solved exactly
# Writing to this store needs no model, and nobody reads these histories' logs.
NO_SERVICES: Any = SimpleNamespace(budget=Budget(2), log=lambda *_: None, tally=lambda *_, **__: None)


def compared_stores(constrained: dict[str, Tensor], unconstrained: dict[str, Tensor]) -> dict[str, Retention]:
    """Returns an unopened store for each policy."""
    stores = {
        "recency": Retention("recency", conflicts="ignore"),
        "mixed": Retention("mixed", conflicts="ignore"),
        "learned": Retention("learned", conflicts="ignore"),
        "unconstrained": Retention("constrained", conflicts="ignore"),
        "constrained": Retention("constrained", conflicts="ignore"),
    }
    for name, store in stores.items():
        store.learned = Weights(save(unconstrained if name == "unconstrained" else constrained))
    return stores


def evaluate(
    constrained: dict[str, Tensor], unconstrained: dict[str, Tensor], histories: Sequence[History]
) -> dict[str, float]:
    stores = compared_stores(constrained, unconstrained)
    metrics: dict[str, float] = {"held_out_histories": len(histories)}
    for name, store in stores.items():
        outcomes = [play(store, history) for history in histories]
        metrics[f"reward_{name}"], _, metrics[f"critical_lost_{name}"] = mean_outcome(outcomes)
        metrics[f"reward_{name}_standard_error"] = stdev(o.reward for o in outcomes) / len(outcomes) ** 0.5
    for case in ("free", "constrained"):
        gaps = [_optimality_gap(stores["learned"], history, case == "constrained") for history in histories]
        metrics |= {f"{case}_gap_mean": fmean(gaps), f"{case}_gap_worst": max(gaps)}
    return metrics


def opened(template: Retention, capacity: int, resize: tuple[Resize, ...] = ()) -> Retention:
    """Returns an empty store with the template's policy and weights."""
    store = replace(template, capacity=ByteSize(capacity), resize=resize)
    if template.needs_weights:
        store.learned = template.learned
    store.open(NO_SERVICES)
    return store


def holds(store: Retention, items: Sequence[Item]) -> list[bool]:
    """Returns whether the store lists each of these memories, in full or compressed."""
    notes = set(store.contents())
    return [
        any(replace(item, text=text).record.note() in notes for text in _forms(item.text)) for item in items
    ]


def play(template: Retention, history: History) -> Outcome:
    """Writes a history to a store whose capacity follows the history's budget."""
    heartbeat.beat()
    (_, first), *later = ((after, ByteSize(room + _EMPTY_BYTES)) for after, room in history.rooms.items())
    store, outcome = opened(template, first, tuple(Resize(*change) for change in later)), Outcome()
    for number, event in enumerate(history.events, 1):
        store.write(event)
        if number in CHECKPOINTS:
            needed = [
                each.item for each in history.memories if each.needed and each.item.event_number <= number
            ]
            outcome.reward += sum(holds(store, needed)) / max(1, len(needed)) / len(CHECKPOINTS)
            excess = payload_bytes(store) / (history.room(number) + _EMPTY_BYTES) - 1
            outcome.overflow += max(0, excess) / len(CHECKPOINTS)
    critical = holds(store, [each.item for each in history.memories if each.critical])
    return replace(outcome, lost=critical.count(False), critical=len(critical))


def _forms(text: str) -> Iterator[str]:
    yield text
    if (shorter := compress_text(text)) != text:
        yield from _forms(shorter)


def _optimality_gap(template: Retention, history: History, constrained: bool) -> float:
    """Returns the share of the best value that greedy selection loses. Breaking a constraint loses all."""
    items = [replace(each.item, event_number=0) for each in history.memories[-_EXACT_ITEMS:]]
    room = sum(item.size for item in items) // 3
    candidates, quotas = template.candidates(items, room), []
    if constrained:  # one memory is hard-critical, and one of four others has to stay
        candidates[0], quotas = replace(candidates[0], hard=True), [Quota(range(1, 5), 1)]
    fates, best = select(candidates, quotas, room), optimal_value(candidates, quotas, room)
    value = sum(candidate.value_as(fate) for candidate, fate in zip(candidates, fates, strict=True))
    achieved = value if feasible(candidates, quotas, fates) else 0
    return max(0, 1 - achieved / best) if best else 0
