"""The options of `logs`, and how they become shards."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from memhorizon.core.benchmark import BenchmarkSetup, Shard, Work
from memhorizon.core.episode import Event
from memhorizon.core.errors import InputError, error_context, require
from memhorizon.core.run.versions import digest
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.options import Component, Distances, OneOrMore, Share, check_unused
from memhorizon.core.suite.registry import benchmark
from memhorizon.core.suite.schema import parse_judge
from memhorizon.core.text.words import split_words
from memhorizon.tasks.benchmarks.chat.answers import TRACK
from memhorizon.tasks.benchmarks.chat.generator import Wordings
from memhorizon.tasks.benchmarks.chat.timeline import MARGIN, Grid
from memhorizon.tasks.benchmarks.logs.excerpts import Excerpt, Needs, draw_excerpts, to_conversations
from memhorizon.tasks.benchmarks.logs.histories import HistoryPool
from memhorizon.tasks.benchmarks.logs.planting import STATEMENTS, Condition, Planter
from memhorizon.tasks.benchmarks.logs.shards import LogShard
from memhorizon.tasks.benchmarks.logs.templates import built_in_templates, read_templates
from memhorizon.tasks.benchmarks.logs.timeline import LogTimeline
from memhorizon.tasks.benchmarks.logs.written import CONDITION, QUESTION_TOKENS, WrittenShard
from memhorizon.tasks.benchmarks.options import DEFAULT_DISTANCES, HorizonBenchmark, twin_pairs
from memhorizon.tasks.benchmarks.sharding import split_evenly, total_work
from memhorizon.tasks.datasets.history import History
from memhorizon.tasks.datasets.io.documents import find_document
from memhorizon.tasks.datasets.logs import Logs, read_logs
from memhorizon.tasks.datasets.logs.formats.proxy import find_marker
from memhorizon.tasks.datasets.logs.reading import redact_repairs

_EXCERPTS_PER_SHARD = 8
_MIN_TRIED_HISTORIES = 1000  # so that a huge file in which none fits is refused quickly
_MAX_TOKENS = 5 * 10**7  # of the excerpts of one condition, which the plan holds
_SOURCE_WORDS, _SOURCE_TOKENS = 6, 72  # a writer's message has at least, and may always have


@benchmark("logs")
@dataclass
class OwnLogs(HorizonBenchmark):
    """Facts, updates and withdrawals planted in your own chat logs, and asked at set distances."""

    pooled = True

    data: str
    columns: dict[str, str] | None = None  # the file's names for text, role, conversation, user and time
    conditions: OneOrMore[Condition] = ("plain", "update", "withdrawal")
    distances: Distances = DEFAULT_DISTANCES
    samples: PositiveInt = 48  # for each condition and distance
    facts_per_excerpt: PositiveInt = 3  # fewer spread the samples over more histories, and take longer
    preceding: NonNegativeFloat = 1.0  # distance units of real messages before the first fact
    join: bool = False  # whether short histories are joined, although their users differ
    wordings: Wordings = "held_out"
    templates: str | None = None  # a file of your own wordings
    store_text: bool = True  # whether results may hold text of the logs
    writer: dict[str, Any] | None = None  # an endpoint that also draws questions from the logs
    threshold: Share = 0.75

    def __post_init__(self) -> None:
        self.writer_model()
        if self.templates:
            check_unused(self, ["wordings"], "picks built-in wordings, which templates replaces; remove it")

    def writer_model(self) -> Component[Endpoint] | None:
        with error_context("writer"):
            return None if self.writer is None else parse_judge(self.writer)

    def facts(self) -> int:
        return twin_pairs(self.samples)

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        grid = Grid(self.distances, setup.unit)
        with error_context("templates"):
            templates = (
                read_templates(find_document(self.templates, setup.folder))
                if self.templates
                else built_in_templates(self.wordings)
            )
        with error_context("data"):
            path = find_marker(self.data, setup.folder) or find_document(self.data, setup.folder)
            if (key := ("logs", path, repr(self.columns))) not in setup.cache:
                setup.cache[key] = self._read(path)
            logs: Logs = setup.cache[key]
        builder = _Builder(self, setup, grid, HistoryPool(logs.histories, setup.tokenizer, setup.seed))
        shards: list[Shard] = []
        for condition in self.conditions:
            rng = random.Random(f"{setup.seed}/logs/{condition}")
            shards += builder.planted(Planter(condition, templates, setup.tokenizer, rng))
        if writer := self.writer_model():
            with error_context("writer"):
                shards += builder.written(writer)
        setup.files.update(logs.files)
        setup.report(
            path, (logs.repairs if self.store_text else redact_repairs(logs.repairs)) + builder.counts()
        )
        return shards

    def _read(self, path: Path) -> Logs:
        try:
            return read_logs(path, self.columns or {})
        except InputError:
            if self.store_text:
                raise
        raise InputError(
            f"{path} cannot be read. The reason may quote it, and store_text is false; "
            "to see it, add --dry-run and set store_text to true"
        )


class _Builder:
    def __init__(self, options: OwnLogs, setup: BenchmarkSetup, grid: Grid, pool: HistoryPool) -> None:
        self._options, self._setup, self._grid, self._pool = options, setup, grid, pool
        require(
            options.preceding * setup.unit <= _MAX_TOKENS,
            f"preceding is over {_MAX_TOKENS:,} tokens; shorten it",
        )
        before = max(math.ceil(options.preceding * setup.unit), setup.sinks)
        self._needs = Needs(before, setup.unit // 4, grid.max_tokens, 1, options.facts_per_excerpt)
        self._min_tokens = before + grid.max_tokens
        self._sources = pool.long_enough(self._min_tokens, joined=options.join)
        self._used: set[int] = set()

    def counts(self) -> Counter[str]:
        """Says which histories the results rest on."""
        left_out = len(self._pool) - sum(map(len, self._sources))
        too_short = f"histories with one turn or under about {self._min_tokens:,} tokens, left out"
        return Counter(
            {
                "copies of a history, left out": self._pool.copies,
                too_short: left_out,
                f"of {len(self._pool):,} histories used": len(self._used),
            }
        )

    def planted(self, planter: Planter) -> Iterator[Shard]:
        each, numbers = STATEMENTS[planter.condition], range(self._options.facts())
        needs = replace(self._needs, min_anchors=each, max_anchors=each * self._needs.max_anchors)
        pairs: list[tuple[History, History]] = []
        for excerpt in self._excerpts(needs, planter.condition):
            pairs.append(planter.plant(excerpt, numbers))
            if not (numbers := numbers[len(pairs[-1][0].questions) :]):
                break
        if numbers:
            raise self._too_short(each)
        for index, group in enumerate(split_evenly(pairs, _EXCERPTS_PER_SHARD)):
            twins = tuple(twin for pair in group for twin in pair)
            work = total_work([self._timeline(twin).checked_work() for twin in twins])
            yield LogShard(TRACK, planter.condition, index, work, self._grid, twins, self._options.store_text)

    def written(self, writer: Component[Endpoint]) -> Iterator[Shard]:
        """Chooses up to `samples` messages for the writer, from one excerpt of each history."""
        shortest = self._grid.tokens(min(self._grid.distances))
        needed = _SOURCE_TOKENS + QUESTION_TOKENS + MARGIN
        require(
            shortest >= needed,
            f"a real message and its question take up to {needed} tokens, and the shortest distance is "
            f"{shortest}; drop that distance, or raise the window or distance_unit",
        )
        # A source is never split, so a long one would make other questions come early.
        limit = max(_SOURCE_TOKENS, shortest // 8)

        def suits(event: Event, tokens: int) -> bool:
            return tokens <= limit and len(split_words(event.text)) >= _SOURCE_WORDS

        excerpts: dict[tuple[int, ...], Excerpt] = {}
        left = self._options.samples
        # Few histories must give many messages each.
        each = max(self._needs.max_anchors, math.ceil(left / max(1, len(self._sources))))
        for excerpt in self._excerpts(
            replace(self._needs, between=0, max_anchors=each, suits=suits), CONDITION
        ):
            if excerpt.source in excerpts:
                break
            excerpts[excerpt.source] = replace(excerpt, anchors=excerpt.anchors[:left])
            if (left := left - len(excerpt.anchors)) <= 0:
                break
        require(
            excerpts,
            f"no long enough history has a message of {_SOURCE_WORDS} words to {limit} tokens to draw a "
            "question from; raise the shortest distance, or remove writer",
        )
        for index, group in enumerate(split_evenly(list(excerpts.values()), _EXCERPTS_PER_SHARD)):
            yield self._written_shard(index, group, writer)

    def _written_shard(self, index: int, excerpts: Sequence[Excerpt], writer: Component[Endpoint]) -> Shard:
        histories, sources = [], []
        for excerpt in excerpts:
            conversations, places = to_conversations(excerpt.events)
            histories.append(History(conversations, ()))
            sources.append(tuple(places[anchor] for anchor in excerpt.anchors))
        stream = sum(self._timeline(history).work().stream_tokens for history in histories)
        most = len(self._grid.distances) * sum(map(len, sources))
        work = Work(stream, 0, most, most * QUESTION_TOKENS, QUESTION_TOKENS, len(histories))
        data = self._grid, tuple(histories), self._options.store_text, tuple(sources)
        return WrittenShard(TRACK, CONDITION, index, work, *data, writer.build(), digest(writer.key_options))

    def _excerpts(self, needs: Needs, condition: str) -> Iterator[Excerpt]:
        sources, tokens = self._sources[: max(_MIN_TRIED_HISTORIES, self._options.samples)], 0.0
        seed = f"{self._setup.seed}/logs/{condition}/excerpts"
        for excerpt in draw_excerpts(self._pool, sources, needs, self._setup.tokenizer, seed):
            tokens += sum(map(self._pool.estimate, excerpt.events))
            require(
                tokens <= _MAX_TOKENS,
                f"the excerpts take over {_MAX_TOKENS:,} tokens; lower samples, distances or preceding",
            )
            self._used.update(excerpt.source)
            yield excerpt

    def _timeline(self, history: History) -> LogTimeline:
        return LogTimeline.of(history, self._grid, self._setup.tokenizer)

    def _too_short(self, messages: int) -> InputError:
        join, needs = self._options.join, self._needs
        longest = "all together have" if join else "the longest has"
        return InputError(
            f"no history has {needs.before:,} tokens, then {messages} of a person's messages, and then the "
            f"{needs.after:,} tokens of distance {max(self._grid.distances):g}; {longest} about "
            f"{self._pool.longest(joined=join):,} tokens. Shorten distances or preceding"
            + ("" if join else ", or join short histories with join: true")
        )
