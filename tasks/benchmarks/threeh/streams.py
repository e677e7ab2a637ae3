"""Builds the streams of the access and utility tracks, and groups them into shards."""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from pathlib import Path
from statistics import fmean
from typing import Literal, Protocol

from memhorizon.core.benchmark import BenchmarkSetup, Shard
from memhorizon.core.conditions import load_condition
from memhorizon.core.errors import error_context, require
from memhorizon.tasks.benchmarks.threeh.corpus import Corpus
from memhorizon.tasks.benchmarks.threeh.items import Item
from memhorizon.tasks.benchmarks.threeh.layout import Ask, Layout, Stream
from memhorizon.tasks.benchmarks.threeh.recall import RecallShard, recall_work
from memhorizon.tasks.benchmarks.threeh.sampling import several_facts, single_fact
from memhorizon.tasks.benchmarks.threeh.sampling.base import ItemSampler
from memhorizon.tasks.benchmarks.threeh.templates import Template, vocabulary

_SAMPLERS: dict[str, type[ItemSampler]] = {
    "plain": single_fact.Plain,
    "position": single_fact.Plain,
    "similar": single_fact.Similar,
    "overwritten": single_fact.Overwritten,
    "absent": single_fact.Absent,
    "paraphrase": single_fact.Paraphrase,
    "implicit": single_fact.Implicit,
    "load": single_fact.Load,
    "multi_hop": several_facts.MultiHop,
    "aggregate": several_facts.Aggregate,
}
_SHARD_UNITS = 120  # the distance units of stream, twins included, after which a shard is closed
# Probed statements in a packed stream. Their keys and options are all distinct, which the vocabulary limits.
_PACKED_STATEMENTS = 48
_MIN_NAMES = 120


class RecallOptions(Protocol):
    """The part of `ThreeH` that decides its streams."""

    distances: tuple[float, ...]
    samples: int
    loads: tuple[int, ...]
    streams: Literal["packed", "strict"]
    spacing: float
    background: bool
    margin: int

    def templates_of(self, group: str, folder: Path) -> list[Template]: ...

    def spacing_tokens(self, unit: int) -> int: ...


class RecallBuilder:
    """Builds the streams of the access or the utility track, for one condition."""

    def __init__(self, options: RecallOptions, setup: BenchmarkSetup, track: str, condition: str) -> None:
        self._options, self._setup, self._spacing_tokens = options, setup, options.spacing_tokens(setup.unit)
        self._track, self._condition = track, condition
        self._facts = range((options.samples + 1) // 2)
        self._strict = options.streams == "strict"
        # Probed facts start here, when the window is full and the attention sinks are long past.
        self._start = max(setup.unit, setup.sinks)
        self._sampler = single_fact.Utility if track == "utility" else _SAMPLERS[condition]
        with error_context("templates"):
            self._templates = options.templates_of(self._sampler.group, setup.folder)
        overriding = fmean(bool(template.earlier) for template in self._templates)
        self._statements = self._sampler.statements + overriding  # for each fact

    def tokens(self) -> float:
        """Estimates the length of all the streams, without their twins."""
        distances, unit, facts = self._options.distances, self._setup.unit, len(self._facts)
        if self._condition == "position":
            streams = 3 * facts if self._strict else math.ceil(facts / self._per_zone)
            return streams * (self._start + max(distances) * unit)
        if self._condition == "load":
            return len(self._options.loads) * facts * (self._start + max(distances) * unit)
        probed = facts * self._statements * self._spacing_tokens
        return sum(self._count(d) * (self._start + d * unit) + probed for d in distances)

    def shards(self, corpus: Corpus) -> Iterator[Shard]:
        """Yields shards of streams that are alike in length. The first, which is timed, has the longest."""
        corpus.require_tokens(max(self._options.distances) * self._setup.unit, self._track)
        groups: list[list[Stream]] = []
        streams = {"position": self._by_position, "load": self._by_load}.get(
            self._condition, self._by_distance
        )
        for stream in streams(corpus):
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
        return math.ceil(len(self._facts) / min(per_stream, self._sampler.most_in_stream))

    def _by_load(self, corpus: Corpus) -> Iterator[Stream]:
        """Yields a stream for each fact and load, all at the longest distance."""
        for load, fact in product(sorted(self._options.loads, reverse=True), self._facts):
            rng, (item,), layout = self._begin(corpus, f"{load}/{fact}", [fact], competitors=load)
            layout.skip_to(self._start)
            with error_context(f"loads: {load} is too many"):
                layout.ask_after(fact, item, load_condition(load), max(self._options.distances))
            yield layout.finish(corpus, rng, self._track)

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
        self, corpus: Corpus, name: str, facts: Sequence[int], **more: int
    ) -> tuple[random.Random, list[Item], Layout]:
        """Draws the probed items of one stream, and starts its layout. `more` goes to the sampler."""
        options, setup, templates = self._options, self._setup, self._templates
        rng = random.Random(f"{setup.seed}/{self._track}/{self._condition}/{name}")
        names = corpus.rarest(vocabulary().names, _MIN_NAMES)
        sampler = self._sampler(rng, setup.tokenizer, templates, names, vocabulary().words, **more)
        items = [sampler.probed(templates[fact % len(templates)]) for fact in facts]
        background = sampler.background if options.background and self._condition != "load" else None
        return rng, items, Layout(setup.unit, self._spacing_tokens, options.margin, background)
