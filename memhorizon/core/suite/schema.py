"""A suite: the models, budgets, systems and benchmarks to cross."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import ByteSize, Field, PositiveInt

from memhorizon.core.benchmark import Benchmark
from memhorizon.core.budget import Budget
from memhorizon.core.errors import error_context, require, require_known
from memhorizon.core.suite import registry
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.gate import Gate
from memhorizon.core.suite.limits import (
    MAX_SUITE_BYTES,
    JobBounds,
    check_document,
    check_generated_size,
    check_jobs,
    check_sweep,
)
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.suite.options import (
    Component,
    Share,
    expand_sweep,
    format_options,
    no_repeats,
    option_defaults,
    option_types,
    options_mapping,
    sweep_values,
)
from memhorizon.core.suite.registry import is_built_in
from memhorizon.core.suite.system import (
    ORACLE,
    System,
    expand_entry,
    expand_models,
    expand_systems,
    model_label,
    split_entry,
)
from memhorizon.core.suite.system_prompt import SystemPrompt, read_system_prompt
from memhorizon.core.suite.yaml_file import apply_override, as_list, find_suite, parse_yaml, tier_limits

T = TypeVar("T")
L = TypeVar("L", bound="Component[Any] | Budget | System | Variant")  # all have a label

_REQUIRED = ("model", "budget", "systems", "benchmarks")
_KEYS: tuple[str, ...] = (
    *_REQUIRED,
    "name",
    "seed",
    "distance_unit",
    "judge",
    "system_prompt",
    "job_timeout",
    "job_memory",
)
_KEYS += ("detect", "gate")
_TIMINGS = 80  # the interval of a 95th percentile has an upper edge from 72 timings up


@dataclass(frozen=True)
class Variant:
    """A benchmark with its options and a seed."""

    benchmark: Component[Benchmark]
    systems: list[System]  # those that run on it
    label: str  # in a loaded suite, what sets it apart from other variants of its benchmark
    timings: int  # how often each system's latency is measured
    seed: int = 0
    place: str = ""  # where the suite names it, for errors
    # These are set on further draws of its questions, and are as in JobInfo and BenchmarkSetup.
    round: int | None = None
    id_prefix: str = ""
    skip: int = 0

    @property
    def settings(self) -> dict[str, Any]:
        return self.benchmark.options | {"seed": self.seed}

    def generated_facts(self) -> int | None:
        """Returns its number of facts, if each seed gives it as many new ones as `samples` says."""
        return self.benchmark.build().facts() if "samples" in self.benchmark.options else None

    def with_options(self, **changes: object) -> Self:
        return replace(self, benchmark=replace(self.benchmark, options=self.benchmark.options | changes))


@dataclass(frozen=True)
class Suite:
    """A validated suite, with every sweep expanded."""

    name: str
    source: str  # what errors call it
    folder: Path  # where its relative paths start
    document: dict[str, Any]
    models: list[Component[ModelSpec | Endpoint]]
    budgets: list[Budget]
    distance_unit: int
    systems: list[System]
    variants: list[Variant]
    judge: Component[Endpoint] | None = None
    bounds: JobBounds = field(default_factory=JobBounds)
    system_prompt: SystemPrompt = field(default_factory=SystemPrompt)
    detect: float | None = None  # the fall that its samples must be enough to find
    gate: Gate = field(default_factory=Gate)


def load_suite(suite: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Suite:
    """Reads and checks a file, a built-in suite or a mapping, without touching any model or data."""
    name, source, folder = "suite", "suite", Path.cwd()
    if isinstance(suite, Mapping):
        document = copy.deepcopy(dict(suite))
    else:
        path, built_in = find_suite(suite)
        name, source, folder = path.stem, str(suite), folder if built_in else path.resolve().parent
        with error_context(source):
            size = path.stat().st_size
            require(
                size <= MAX_SUITE_BYTES, f"it has {size:,} bytes, and a suite may have {MAX_SUITE_BYTES:,}"
            )
            document = parse_yaml(path.read_bytes())
    require(
        isinstance(document, dict), f"{source}: a suite is a mapping with the keys {', '.join(_REQUIRED)}"
    )
    for assignment in overrides:
        apply_override(document, assignment)
    with error_context(source):
        return _validate(document, name, source, folder)


def _validate(document: dict[str, Any], default_name: str, source: str, folder: Path) -> Suite:
    check_document(document)
    require_known("key", document, _KEYS)
    for key in _REQUIRED:
        require(document.get(key) not in (None, []), f"{key} is missing or empty; add it")
    models = [model for _, model in _expand_key(document, "model", expand_models)]
    require(
        len(set(map(model_label, models))) == len(models),
        "model: two entries differ only in version, and a URL serves one version at a time; remove one",
    )
    budgets = [budget for _, budget in _expand_key(document, "budget", _budgets)]
    systems = [replace(each, place=place) for place, each in _expand_key(document, "systems", expand_systems)]
    with error_context("seed"):
        seeds = sweep_values(int, document.get("seed", 0))
    entries = _expand_key(document, "benchmarks", lambda entry: _variants(entry, systems))
    with error_context("benchmarks and seed"):
        check_sweep([entries, seeds])
    variants = [replace(variant, seed=seed, place=place) for place, variant in entries for seed in seeds]
    check_jobs(len(models) * len(budgets) * sum(len(variant.systems) for variant in variants))
    with error_context("distance_unit"):
        unit = _unswept(sweep_values(PositiveInt, document.get("distance_unit", budgets[0].window)))
    for place, variant in entries:
        if is_built_in(variant.benchmark.cls):
            with error_context(f"{place}: {variant.benchmark.name}"):
                check_generated_size(variant.benchmark.options, unit)
    with error_context("name"):
        name = _unswept(sweep_values(str, document.get("name", default_name)))
    with error_context("judge"):
        judge = None if document.get("judge") is None else parse_judge(document["judge"])
    variants = [replace(variant, label=_variant_label(variant, variants)) for variant in variants]
    with error_context("system_prompt"):
        prompt = read_system_prompt(document.get("system_prompt"), folder)
    with error_context("detect"):
        detect = _unswept(sweep_values(Share | None, document.get("detect")))
    with error_context("gate"):
        gate = _gate(document.get("gate"), systems, variants)
    suite = Suite(name, source, folder, document, models, budgets, unit, systems, variants, judge)
    gate = replace(gate, tolerance=gate.tolerance or detect)
    return replace(suite, bounds=_bounds(document), system_prompt=prompt, detect=detect, gate=gate)


def _gate(given: object, systems: list[System], variants: list[Variant]) -> Gate:
    gate = Gate.parse(given)
    rules = (*gate.floors, *gate.must_pass)
    meanings = [each for system in systems for each in (system, system.on_endpoint or system)]
    known = {text for system in meanings for text in (system.name, system.label)} | {ORACLE}
    require_known("entry of the suite's systems named", filter(None, (r.system for r in rules)), known)
    names = {variant.benchmark.name for variant in variants}
    require_known("benchmark of the suite named", filter(None, (rule.benchmark for rule in rules)), names)
    return gate


def _bounds(document: dict[str, Any]) -> JobBounds:
    with error_context("job_timeout"):
        seconds = Annotated[float, Field(ge=1, allow_inf_nan=False)]
        timeout = _unswept(sweep_values(seconds, document.get("job_timeout", JobBounds.timeout)))
    with error_context("job_memory"):
        memory = _unswept(sweep_values(ByteSize | None, document.get("job_memory")))
        require(memory is None or memory >= 10**6, "it is under 1MB; give a size such as 16GB")
    return JobBounds(timeout, memory and int(memory))


def parse_judge(entry: object) -> Component[Endpoint]:
    judge = _unswept(expand_sweep("", Endpoint, entry))
    return replace(judge, name=judge.options["name"])


def _unswept(values: list[T]) -> T:
    require(len(values) == 1, "it cannot be swept; give one value")
    return values[0]


def _expand_key(document: dict[str, Any], key: str, expand: Callable[[Any], list[L]]) -> list[tuple[str, L]]:
    """Returns what the entries under `key` stand for, each with its place in the suite."""
    items: list[tuple[str, L]] = []
    for index, entry in enumerate(as_list(document[key])):
        place = f"{key}[{index}]" if isinstance(document[key], list) else key
        with error_context(place):
            items += [(place, item) for item in expand(entry)]
            no_repeats([item.label for _, item in items])
    return items


def _budgets(entry: object) -> list[Budget]:
    limits = tier_limits(entry) if isinstance(entry, str) else options_mapping(entry)
    for key in limits.keys() & {"external_bytes", "state_bytes"}:
        with error_context(key):
            limits[key] = sweep_values(ByteSize | None, limits[key])
    return [component.build() for component in expand_sweep("budget", Budget, limits)]


def _variants(entry: object, systems: list[System]) -> list[Variant]:
    """Expands a benchmark's entry, whose `systems` option may narrow those of the suite."""
    name, options = split_entry(entry)
    if (wanted := options.pop("systems", None)) is not None:
        with error_context(f"{name}: systems"):
            names = _unswept(sweep_values(tuple[str, ...], wanted))
            known = {text for system in systems for text in (system.name, system.label)}
            require_known("entry of the suite's systems named", names, known)
        systems = [system for system in systems if system.name in names or system.label in names]
    timings = _TIMINGS
    if "timings" not in option_types(registry.benchmark.get(name)):  # a plug-in's own option comes first
        with error_context(f"{name}: timings"):
            allowed = Annotated[int, Field(ge=0, le=10_000)]
            timings = _unswept(sweep_values(allowed, options.pop("timings", timings)))
    benchmarks = expand_entry(registry.benchmark, {name: options})
    return [Variant(benchmark, systems, benchmark.label, timings) for benchmark in benchmarks]


def _variant_label(variant: Variant, variants: list[Variant]) -> str:
    """Returns the settings that set a variant apart from the others of its benchmark."""
    same_benchmark = [other for other in variants if other.benchmark.name == variant.benchmark.name]
    same_entry = [other for other in variants if other.place == variant.place]
    defaults, distinct = option_defaults(variant.benchmark.cls), {}
    for key, value in variant.settings.items():
        # A default is named only where its own entry sweeps it.
        peers = same_entry if value == defaults.get(key) else same_benchmark
        if any(peer.settings[key] != value for peer in peers):
            distinct[key] = value
    return format_options(distinct)
