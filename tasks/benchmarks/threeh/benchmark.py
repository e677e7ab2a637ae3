"""The options of `threeh`, and how they become streams and shards."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean
from typing import Literal, get_args

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from memhorizon.core.benchmark import BenchmarkSetup, Shard, Work
from memhorizon.core.errors import error_context, require
from memhorizon.core.suite.options import Distances, OneOrMore, Share
from memhorizon.core.suite.registry import benchmark
from memhorizon.tasks.benchmarks.options import AtLeastOne, HorizonBenchmark
from memhorizon.tasks.benchmarks.threeh.corpus import Corpus
from memhorizon.tasks.benchmarks.threeh.items import Item, ItemSampler
from memhorizon.tasks.benchmarks.threeh.layout import Ask, Layout, Stream
from memhorizon.tasks.benchmarks.threeh.recall import RecallShard, recall_work
from memhorizon.tasks.benchmarks.threeh.stability import StabilityShard
from memhorizon.tasks.benchmarks.threeh.templates import read_templates, vocabulary
from memhorizon.tasks.benchmarks.threeh.text import dataset_text, default_text, file_text
from memhorizon.tasks.datasets.io.documents import find_document

Track = Literal["stability", "access", "utility"]
Condition = Literal["plain", "similar", "overwritten", "position", "absent"]
Kind = Literal["instruction", "contradiction", "plan", "decision"]

_CORPUS_TOKENS = 1_000_000  # read from a large source, unless the streams need more
_MAX_LENGTH = 10**9
_SHARD_UNITS = 120  # the distance units of stream, twins included, after which a shard is closed
# Probed statements in a packed stream. Their keys and options are all distinct, which the vocabulary limits.
_PACKED_STATEMENTS = 48
_MIN_NAMES = 120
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
    kinds: OneOrMore[Kind] = ("instruction", "contradiction", "plan", "decision")
    streams: Literal["packed", "strict"] = "packed"
    spacing: PositiveFloat = 0.25
    background: bool = True
    margin: NonNegativeInt = 8
    length: AtLeastOne = 16.0
    passages: PositiveInt = 1
    threshold: Share = 0.75
    tolerance: AtLeastOne = 1.1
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

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        require(setup.unit >= 2, "a distance unit of one token is too short; raise distance_unit")
        unit, shards = setup.unit, list[Shard]()
        parts = [("access", condition) for condition in self.conditions] + [("utility", "plain")]
        builders = [_RecallBuilder(self, setup, *part) for part in parts if part[0] in self.tracks]
        self._check_size(unit, sum(builder.tokens() for builder in builders))
        corpus = self._corpus(setup)
        if "stability" in self.tracks:
            tokens, rng = round(self.length * unit), random.Random(f"{setup.seed}/stability")
            work = Work(tokens, scored_tokens=tokens)
            for index, text in enumerate(corpus.passages(rng, tokens, self.passages, "stability")):
                shards.append(StabilityShard("stability", "plain", index, work, text, self.length, unit))
        return shards + [shard for builder in builders for shard in builder.shards(corpus)]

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


class _RecallBuilder:
    """Builds the streams of the access or the utility track, for one condition."""

    def __init__(self, options: ThreeH, setup: BenchmarkSetup, track: str, condition: str) -> None:
        self._options, self._setup, self._spacing_tokens = options, setup, options.spacing_tokens(setup.unit)
        self._track, self._condition = track, condition
        self._facts = range((options.samples + 1) // 2)
        self._strict = options.streams == "strict"
        # Probed facts start here, when the window is full and the attention sinks are long past.
        self._start = max(setup.unit, setup.sinks)
        name, group = options.templates, "overwritten" if condition == "overwritten" else track
        with error_context("templates"):
            groups = read_templates(find_document(name, setup.folder)) if name else vocabulary().templates
            excluded = set(get_args(Kind)) - set(options.kinds)
            self._templates = [template for template in groups[group] if template.kind not in excluded]
            advice = "add some, or change tracks, conditions or kinds"
            require(self._templates, f"{name} has none for {group}; {advice}")
        overriding = fmean(bool(template.earlier) for template in self._templates)
        self._statements = 3 if condition == "similar" else 1 + overriding  # for each fact

    def tokens(self) -> float:
        """Estimates the length of all the streams, without their twins."""
        distances, unit, facts = self._options.distances, self._setup.unit, len(self._facts)
        if self._condition == "position":
            streams = 3 * facts if self._strict else math.ceil(facts / self._per_zone)
            return streams * (self._start + max(distances) * unit)
        probed = facts * self._statements * self._spacing_tokens
        return sum(self._count(d) * (self._start + d * unit) + probed for d in distances)

    def shards(self, corpus: Corpus) -> Iterator[Shard]:
        """Yields shards of streams that are alike in length. The first, which is timed, has the longest."""
        corpus.require_tokens(max(self._options.distances) * self._setup.unit, self._track)
        groups: list[list[Stream]] = []
        for stream in (
            self._by_position(corpus) if self._condition == "position" else self._by_distance(corpus)
        ):
            lengths = [other.length for other in groups[-1]] if groups else []
            full = 2 * sum(lengths) >= _SHARD_UNITS * self._setup.unit
            if not lengths or full or stream.length < lengths[0] * 2 / 3:
                groups.append([])
            groups[-1].append(stream)
        for index, group in enumerate(groups):
            work = recall_work(group, self._setup.tokenizer)
            yield RecallShard(self._track, self._condition, index, work, tuple(group))

    def _by_distance(self, corpus: Corpus) -> Iterator[Stream]:
        """Yields streams for each distance. With shared facts, a guesser's luck would shift a whole curve."""
        total = len(self._facts)
        for distance in sorted(self._options.distances, reverse=True):
            count = self._count(distance)
            for index in range(count):
                facts = self._facts[index * total // count : (index + 1) * total // count]
                rng, items, layout = self._begin(corpus, f"{distance:g}/{index}", facts)
                # The stream's probed facts precede one another, so as many unprobed ones are left out as
                # give the average fact the same number of older ones that it has in a strict stream.
                older = fmean(accumulate((len(item.statements) for item in items[:-1]), initial=0))
                layout.skip_to(self._start, empty=round(older))
                for fact, item in zip(facts, items, strict=True):
                    layout.ask_after(fact, item, self._condition, distance)
                yield layout.finish(corpus, rng, self._track)

    def _count(self, distance: float) -> int:
        """Returns the number of streams for a distance.

        Older facts compete with a fact for a limited memory, and distract a reader. The probed facts span
        at most 2W and a quarter of the distance, so that a question's stream holds only about an eighth
        more facts than a strict one would, whatever `samples` is.
        """
        span = 2 * self._start + distance * self._setup.unit / 4
        statements = min(span / self._spacing_tokens, _PACKED_STATEMENTS)
        per_stream = 1 if self._strict else max(1, int(statements / self._statements))
        return math.ceil(len(self._facts) / per_stream)

    @property
    def _zone_width(self) -> float:
        return min(1, max(self._options.distances) / 4)

    @property
    def _per_zone(self) -> int:
        return max(1, min(int(self._zone_width / self._options.spacing), _PACKED_STATEMENTS // 3))

    def _by_position(self, corpus: Corpus) -> Iterator[Stream]:
        """Yields streams of one length, asked at their end about facts near the start, middle or end."""
        length, width = max(self._options.distances), self._zone_width
        zones = [(0, "start", length), (1, "middle", (length + width) / 2), (2, "end", width)]
        for together in [[zone] for zone in zones] if self._strict else [zones]:
            remaining = self._facts
            while remaining:
                batch = remaining[: 1 if self._strict else self._per_zone]
                while not (stream := self._zoned_stream(corpus, together, batch)):
                    batch = batch[:-1]
                    require(
                        batch,
                        f"position: a zone of {width:g} distance units cannot hold a fact and its question; "
                        "add a longer distance, or raise the window or distance_unit",
                    )
                remaining = remaining[len(batch) :]
                yield stream

    def _zoned_stream(
        self, corpus: Corpus, zones: list[tuple[int, str, float]], numbers: range
    ) -> Stream | None:
        """Returns a stream with these facts in each zone, or None if they do not fit."""
        unit = self._setup.unit
        end = self._start + round(max(self._options.distances) * unit)
        total = len(self._facts)
        facts = {order * total + n: (name, distance) for order, name, distance in zones for n in numbers}
        rng, items, layout = self._begin(corpus, str(min(facts)), list(facts))
        for (fact, (name, distance)), item in zip(facts.items(), items, strict=True):
            layout.skip_to(end - round(distance * unit))
            if layout.place(fact, item)[1].end > end:
                return None
            layout.asks.append(Ask(end, fact, item, name, distance, round(distance * unit)))
        return layout.finish(corpus, rng, self._track)

    def _begin(
        self, corpus: Corpus, name: str, facts: Sequence[int]
    ) -> tuple[random.Random, list[Item], Layout]:
        """Draws the probed items of one stream, and starts its layout."""
        options, setup, templates = self._options, self._setup, self._templates
        rng = random.Random(f"{setup.seed}/{self._track}/{self._condition}/{name}")
        names = corpus.rarest(vocabulary().names, _MIN_NAMES)
        sampler = ItemSampler(rng, setup.tokenizer, self._condition, names, vocabulary().words)
        items = [sampler.draw(templates[fact % len(templates)], probed=True) for fact in facts]
        background = (lambda: sampler.draw(rng.choice(templates))) if options.background else None
        return rng, items, Layout(setup.unit, self._spacing_tokens, options.margin, background)
