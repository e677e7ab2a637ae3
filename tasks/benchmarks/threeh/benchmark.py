"""The options of `threeh`, and how they become streams and shards."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from memhorizon.core.benchmark import BenchmarkSetup, Shard, Work
from memhorizon.core.errors import error_context, require
from memhorizon.core.suite.options import Distances, OneOrMore, Share, check_unused
from memhorizon.core.suite.registry import benchmark
from memhorizon.tasks.benchmarks.options import AtLeastOne, HorizonBenchmark, twin_pairs
from memhorizon.tasks.benchmarks.threeh.corpus import Corpus
from memhorizon.tasks.benchmarks.threeh.sampling.single_fact import MAX_LOAD
from memhorizon.tasks.benchmarks.threeh.stability import StabilityShard
from memhorizon.tasks.benchmarks.threeh.streams import RecallBuilder
from memhorizon.tasks.benchmarks.threeh.templates import (
    Template,
    Wordings,
    built_in_templates,
    read_templates,
)
from memhorizon.tasks.benchmarks.threeh.text import dataset_text, default_text, file_text
from memhorizon.tasks.datasets.io.documents import find_document

Track = Literal["stability", "access", "utility"]
Condition = Literal[
    "plain",
    "paraphrase",
    "implicit",
    "multi_hop",
    "aggregate",
    "load",
    "similar",
    "overwritten",
    "position",
    "absent",
]
Kind = Literal["instruction", "contradiction", "plan", "decision"]

_CORPUS_TOKENS = 1_000_000  # read from a large source, unless the streams need more
_MAX_LENGTH = 10**9
_MIN_SPACING_TOKENS = 8  # tokens from one statement to the next, however small the spacing
# Planning lays out every stream. `paper` takes under a fifth of these limits.
_MAX_STATEMENTS, _MAX_TOKENS = 10**6, 10**9


@benchmark("threeh")
@dataclass
class ThreeH(HorizonBenchmark):
    """Stability, access and utility along a stream of natural text. Lengths are in distance units."""

    tracks: OneOrMore[Track] = ("stability", "access", "utility")
    distances: Distances = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
    samples: PositiveInt = 96
    conditions: OneOrMore[Condition] = ("plain",)
    loads: OneOrMore[Annotated[int, Field(ge=1, le=MAX_LOAD)]] = (1, 4, 16, 64)
    kinds: OneOrMore[Kind] = ("instruction", "contradiction", "plan", "decision")
    streams: Literal["packed", "strict"] = "packed"
    spacing: PositiveFloat = 0.25
    background: bool = True
    margin: NonNegativeInt = 8
    length: AtLeastOne = 16.0
    passages: PositiveInt = 1
    threshold: Share = 0.75
    tolerance: AtLeastOne = 1.1
    wordings: Wordings = "held_out"
    templates: str | None = None
    text: tuple[str, ...] = ()
    dataset: str | None = None
    dataset_config: str | None = None
    dataset_split: str = "train"
    dataset_column: str = "text"

    def __post_init__(self) -> None:
        longest = max(self.length, self.spacing, *self.distances)
        require(longest <= _MAX_LENGTH, f"a length is over {_MAX_LENGTH:,} distance units; shorten it")
        require(not (self.text and self.dataset), "text and dataset are both given; keep one")
        if self.templates:
            check_unused(self, ["wordings"], "picks built-in wordings, which templates replaces; remove it")
        if "load" not in self.conditions:
            check_unused(self, ["loads"], "is for the condition load; add that to conditions")

    def facts(self) -> int | None:
        """Each distance has facts of its own."""
        return None if self.tracks == ("stability",) else twin_pairs(self.samples) * len(self.distances)

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        require(setup.unit >= 2, "a distance unit of one token is too short; raise distance_unit")
        unit, shards = setup.unit, list[Shard]()
        parts = [("access", condition) for condition in self.conditions] + [("utility", "plain")]
        builders = [RecallBuilder(self, setup, *part) for part in parts if part[0] in self.tracks]
        self._check_size(unit, sum(builder.tokens() for builder in builders))
        corpus = self._corpus(setup)
        if "stability" in self.tracks:
            tokens, rng = round(self.length * unit), random.Random(f"{setup.seed}/stability")
            work = Work(tokens, scored_tokens=tokens)
            for index, text in enumerate(corpus.passages(rng, tokens, self.passages, "stability")):
                shards.append(StabilityShard("stability", "plain", index, work, text, self.length, unit))
        return shards + [shard for builder in builders for shard in builder.shards(corpus)]

    def templates_of(self, group: str, folder: Path) -> list[Template]:
        name = self.templates
        groups = read_templates(find_document(name, folder)) if name else built_in_templates(self.wordings)
        excluded = set(get_args(Kind)) - set(self.kinds)
        templates = [template for template in groups[group] if template.kind not in excluded]
        require(templates, f"{name} has none for {group}; add some, or change tracks, conditions or kinds")
        return templates

    def spacing_tokens(self, unit: int) -> int:
        """Returns the tokens from one statement to the next."""
        return max(_MIN_SPACING_TOKENS, round(self.spacing * unit))

    def _check_size(self, unit: int, recall_tokens: float) -> None:
        tokens = recall_tokens + (self.passages * self.length * unit if "stability" in self.tracks else 0)
        require(
            tokens <= _MAX_TOKENS,
            f"the streams take {tokens:,.0f} tokens, and the limit is {_MAX_TOKENS:,}; "
            "lower samples, distances, length or passages",
        )
        statements = recall_tokens / self.spacing_tokens(unit) if self.background else 0
        require(
            statements <= _MAX_STATEMENTS,
            f"the streams take {statements:,.0f} statements, and the limit is {_MAX_STATEMENTS:,}; "
            "raise spacing, or lower samples or distances",
        )

    def _corpus(self, setup: BenchmarkSetup) -> Corpus:
        longest = max(self.length * self.passages, max(self.distances) + 200 * self.spacing) * setup.unit
        name, text = "the default text", default_text()
        if self.dataset:
            name = f"the data set {self.dataset}"
            text = dataset_text(self.dataset, self.dataset_config, self.dataset_split, self.dataset_column)
        elif self.text:
            name, text = ", ".join(self.text), file_text(self.text, setup.folder, setup.files)
        with error_context("dataset" if self.dataset else "text"):
            return Corpus(name, text, setup.tokenizer, max(_CORPUS_TOKENS, round(2 * longest)))
