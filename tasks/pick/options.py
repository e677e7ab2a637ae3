"""The options of `pick`, and the suite that they stand for."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from memhorizon.analysis.statistics.min_effect import MARGIN
from memhorizon.core.errors import InputError, error_context, require
from memhorizon.core.suite import registry
from memhorizon.core.suite.limits import check_generated_size
from memhorizon.core.suite.paths import find_path
from memhorizon.core.suite.schema import Suite, load_suite

WINDOW, DISTANCE = 2048, "4W"
_NOTE_TOKENS, _MAX_NOTES = 32, 16  # of a typical note, and how many are asked for at most
_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_WRITERS = ("compaction", "files", "graph", "memgpt")
_GENERATED = {"abilities": ["extraction", "update"], "conditions": ["plain", "paraphrase"]}
_TIMINGS = 20  # of each candidate, where latency is limited
_FLAGS = {
    "budget: external_bytes": "--bytes",
    "benchmarks[0]: logs: data": "--logs",
    "benchmarks[0]: logs": "--logs",
}


@dataclass(frozen=True, kw_only=True)
class PickOptions:
    """With a suite, each option that is given replaces that part of it."""

    model: str | Mapping[str, Any] | None = None
    logs: str | Path | None = None
    suite: str | Path | Mapping[str, Any] | None = None
    url: str | None = None
    tokenizer: str | None = None
    prices: Sequence[float] | None = None  # of a million tokens read, and written
    window: int | None = None
    read_tokens: int | None = None
    bytes: int | str | None = None
    write_tokens: float | None = None
    cost_per_1000: float | None = None
    latency_ms: float | None = None
    distance: int | str | None = None  # tokens, or windows as in "4W"
    margin: float = MARGIN
    minutes: float | None = None
    max_cost: float | None = None
    overrides: Sequence[str] = ()

    def __post_init__(self) -> None:
        require(self.model or self.suite, "name the model with --model, or give a suite")
        require(0.005 <= self.margin < 1, f"the margin is {self.margin:g}; give a share, such as {MARGIN}")
        for name in ("cost_per_1000", "latency_ms", "minutes", "max_cost"):
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"{name} is {value}; it must be above 0")
        require(self.prices is None or len(self.prices) == 2, "give two prices: to read, and to write")

    def load(self) -> Suite:
        """Returns a suite with one model and budget, in which every candidate plays every benchmark."""
        try:
            suite = load_suite(self.suite or self._default_suite(), [*self._assignments(), *self.overrides])
        except InputError as error:
            raise self.reworded(error) from None
        require(len(suite.models) == 1, "pick takes one model; run it once for each")
        require(len(suite.budgets) == 1, "pick takes one budget; give each limit one value")
        systems = [system for system in suite.systems if system.role == "system"]
        require(systems, "the suite has only references and controls; add a system")
        timings = 0 if self.latency_ms is None else _TIMINGS
        variants = [replace(variant, systems=systems, timings=timings) for variant in suite.variants]
        name = f"{suite.name}-pick" if self.suite else "pick"
        suite = replace(suite, name=name, systems=systems, variants=variants, detect=None)
        if self.distance is None and self._sets_distances:
            return suite
        return at_distance(suite, DISTANCE if self.distance is None else self.distance)

    @property
    def has_default_distance(self) -> bool:
        return self.distance is None and not self._sets_distances

    @cached_property
    def _sets_distances(self) -> bool:
        keeps_benchmarks = self.suite and (not self.logs or self._suite_has_logs)
        return bool(keeps_benchmarks) or any("distances" in each for each in self.overrides)

    @cached_property
    def _suite_has_logs(self) -> bool:
        variants = load_suite(self.suite).variants if self.suite else []
        return any(variant.benchmark.name == "logs" for variant in variants)

    def reworded(self, error: InputError) -> InputError:
        """Without a suite the user wrote flags, so an error names those."""
        if str(error).endswith("url is missing; add it") and (self.prices or self.max_cost or self.tokenizer):
            return InputError("--prices, --max-cost and --tokenizer are for an endpoint; add --url")
        if self.suite:
            return error
        message = str(error).removeprefix("suite: ")
        place = next((each for each in _FLAGS if message.startswith(f"{each}: ")), None)
        return InputError(_FLAGS[place] + message.removeprefix(place) if place else message)

    def _default_suite(self) -> dict[str, Any]:
        window = WINDOW if self.window is None else self.window
        read_tokens = window // 4 if self.read_tokens is None else self.read_tokens
        return {
            "model": self.model,
            "budget": {"window": window, "read_tokens": read_tokens},
            "systems": self._default_systems(read_tokens),
            "benchmarks": [{"longmemeval": _GENERATED}],
        }

    def _default_systems(self, read_tokens: int) -> list[object]:
        """All are on `recompute`, as the proxy serves them. Those that write with a model cost extra."""
        k = max(1, min(_MAX_NOTES, read_tokens // _NOTE_TOKENS))
        searches: list[dict[str, object]] = [{"search": each} for each in ("bm25", "embedding", "fused")]
        searches += [{"search": "embedding", "k": max(1, k // 4)}] * (k > 1)
        searches += [{"search": "fused", "reranker": _RERANKER}]
        searches += [{"search": "embedding", "record": "turn", "neighbours": 1, "k": k // 4}] * (k >= 8)
        stores: list[tuple[str, dict[str, object]]] = [("retrieval", {"k": k} | each) for each in searches]
        if self.bytes is not None:  # it alone keeps within a size, by evicting
            stores.append(("retention", {}))
        allowed = self.write_tokens or 0
        stores += [(name, {}) for name in _WRITERS if registry.store.get(name).write_cost <= allowed]
        return ["recompute", *({name: options | {"context": "recompute"}} for name, options in stores)]

    def _assignments(self) -> list[str]:
        logs = self.logs and str(Path(find_path(str(self.logs)) or self.logs).absolute())
        input_price, output_price = self.prices or (None, None)
        # The suite's other options stay, since they may be a spend cap or `store_text: false`.
        model = {"name": self.model} if isinstance(self.model, str) else self.model or {}
        values = {f"model.{key}": value for key, value in model.items()} if self.suite else {}
        if logs and self._suite_has_logs:
            values["logs.data"] = logs
        elif logs:
            values["benchmarks"] = [{"logs": {"data": logs, "conditions": ["plain"]}}]
        flags = {
            "model.url": self.url,
            "model.tokenizer": self.tokenizer,
            "model.input_price": input_price,
            "model.output_price": output_price,
            "model.max_cost": self.max_cost,
            "budget.window": self.window,
            "budget.read_tokens": self.read_tokens,
            "budget.external_bytes": self.bytes,
            "budget.write_tokens": self.write_tokens,
        }
        given = values | {key: value for key, value in flags.items() if value is not None}
        return [f"{key}={json.dumps(value, ensure_ascii=False, default=str)}" for key, value in given.items()]


def at_distance(suite: Suite, distance: int | str) -> Suite:
    """Returns the suite with every question at one distance."""
    with error_context("--distance"):
        match = re.fullmatch(r"(\d*\.?\d+) ?(w?)", re.sub(r"(?<=\d)[,_](?=\d{3})", "", str(distance).lower()))
        require(match and float(match[1]), f'"{distance}" is no distance; give tokens, or windows as in 4W')
        assert match
        units = float(match[1]) * (suite.budgets[0].window if match[2] else 1) / suite.distance_unit
        variants = []
        for variant in suite.variants:
            require(
                "distances" in variant.benchmark.options,
                f"{variant.benchmark.name} has no distances; remove it",
            )
            variants.append(variant.with_options(distances=(units,)))
            check_generated_size(variants[-1].benchmark.options, suite.distance_unit)
    # Variants that differed only in their distances are now one.
    return replace(
        suite, variants=list({repr((each.benchmark.name, each.settings)): each for each in variants}.values())
    )
