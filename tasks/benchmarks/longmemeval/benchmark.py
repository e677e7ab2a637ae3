"""The options of `longmemeval`, and how they become shards."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from memhorizon.core.benchmark import BenchmarkSetup, Shard, Work
from memhorizon.core.errors import error_context, require
from memhorizon.core.suite.options import OneOrMore, Share, Unique, check_unused
from memhorizon.core.suite.registry import benchmark
from memhorizon.tasks.benchmarks.chat.answers import TRACK, make_timeline
from memhorizon.tasks.benchmarks.chat.generator import Condition, Wordings, twin_generators
from memhorizon.tasks.benchmarks.chat.sampling import stratified_sample
from memhorizon.tasks.benchmarks.chat.timeline import Grid, MaxTokens
from memhorizon.tasks.benchmarks.history_files import (
    RecordSummary,
    group_records,
    group_work,
    history_digest,
    with_questions,
)
from memhorizon.tasks.benchmarks.longmemeval.generated import Ability, twin_histories
from memhorizon.tasks.benchmarks.longmemeval.shards import HistoryShard
from memhorizon.tasks.benchmarks.official.checkout import Checkout
from memhorizon.tasks.benchmarks.official.locomo import LoCoMoProtocol
from memhorizon.tasks.benchmarks.official.longmemeval import LongMemEvalProtocol, Reading
from memhorizon.tasks.benchmarks.official.protocol import OfficialProtocol
from memhorizon.tasks.benchmarks.official.shards import official_shards
from memhorizon.tasks.benchmarks.options import DEFAULT_DISTANCES, Distractors, HorizonBenchmark, twin_pairs
from memhorizon.tasks.benchmarks.sharding import total_work
from memhorizon.tasks.datasets.conversations import CALL_QUESTIONS
from memhorizon.tasks.datasets.errata import Errata
from memhorizon.tasks.datasets.formats import detect_format, read_histories
from memhorizon.tasks.datasets.io.hub import find_data

Track = Literal["answers", "session_retrieval", "turn_retrieval"]

_GENERATED_TOKENS, _FILE_TOKENS = 12, 48  # the defaults of max_tokens


@benchmark("longmemeval")
@dataclass
class LongMemEval(HorizonBenchmark):
    """Questions about dated conversations, from a file or generated."""

    pooled = True

    data: str | None = None
    limit: PositiveInt | None = None
    tracks: OneOrMore[Track] = ("answers", "session_retrieval", "turn_retrieval")
    k: OneOrMore[PositiveInt] = (5, 10, 50)
    distances: Unique[PositiveFloat] = ()
    max_tokens: MaxTokens | None = None
    threshold: Share = 0.75
    samples: PositiveInt = 120
    abilities: OneOrMore[Ability] = ("extraction", "reasoning", "time", "update", "abstention")
    conditions: OneOrMore[Condition] = ("plain",)
    wordings: Wordings = "held_out"
    answers: Literal["choice", "free"] = "choice"
    distractors: Distractors = 1
    errata: str | None = None  # a file of corrections to the questions in `data`
    protocol: Literal["own", "official"] = "own"  # whose prompts and scoring the track `answers` uses
    checkout: str | None = None  # for `official`, your clone of LongMemEval's or LoCoMo's repository
    reading: Reading = "con"  # LongMemEval's official reading method: notes before the answer, or none

    def __post_init__(self) -> None:
        if self.protocol == "official":
            require(self.data, "the official protocol needs a LongMemEval or LoCoMo file; give data")
            require(self.checkout, "the official protocol needs checkout, your clone of its repository")
            require(TRACK in self.tracks, f"protocol is for the track {TRACK}; add that, or remove protocol")
            check_unused(self, ("distances", "errata"), "is no part of the official protocol; remove it")
        else:
            check_unused(
                self, ("checkout", "reading"), "is for the official protocol; set protocol: official"
            )
        if self.data is None:
            unused: tuple[str, ...] = ("limit", "k", "errata")
            check_unused(self, unused, "is for a file; give data, or size generated histories with samples")
            require(TRACK in self.tracks, "the retrieval tracks need a LongMemEval file; give data")
        else:
            unused = ("samples", "abilities", "conditions", "wordings", "answers", "distractors")
            check_unused(self, unused, "is for generated histories; remove it, and size a file with limit")

    def facts(self) -> int | None:
        return None if self.data else twin_pairs(self.samples)

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        if self.data is None:
            return list(self._generated(setup))
        with error_context("data"):
            path = find_data(self.data, setup.folder)
            is_longmemeval = detect_format(path) == "longmemeval"
        tracks = [track for track in self.tracks if track == TRACK or is_longmemeval]
        if self.protocol == "own":
            return list(self._from_file(path, tracks, setup))
        protocol, searches = self._official(path, setup), [track for track in tracks if track != TRACK]
        with error_context("data"):
            answers = official_shards(protocol, path, setup, self.limit, self.max_tokens)
        return [*answers, *(self._from_file(path, searches, setup) if searches else ())]

    def _official(self, path: Path, setup: BenchmarkSetup) -> OfficialProtocol:
        name, file_format = self.checkout or "", detect_format(path)
        require(
            file_format in ("longmemeval", "locomo"),
            f"data: the official protocol needs a LongMemEval or LoCoMo file, and {path} holds {file_format}",
        )
        if file_format == "locomo":
            check_unused(self, ["reading"], "is LongMemEval's, and this is a LoCoMo file; remove it")
        with error_context("checkout"):
            if file_format == "locomo":
                return LoCoMoProtocol.read(Checkout.find(name, LoCoMoProtocol.repository, setup))
            checkout = Checkout.find(name, LongMemEvalProtocol.repository, setup)
            return LongMemEvalProtocol.read(checkout, self.reading)

    def _generated(self, setup: BenchmarkSetup) -> Iterator[Shard]:
        grid = Grid(self.distances or DEFAULT_DISTANCES, setup.unit)
        max_tokens, choices = self.max_tokens or _GENERATED_TOKENS, self.answers == "choice"
        for condition in self.conditions:
            generators = twin_generators(
                setup, "longmemeval", self.samples, grid.max_tokens, condition=condition
            )
            for index, generator in enumerate(generators):
                facts = generator, self.abilities, self.distractors
                twins = tuple(
                    twin_histories(*facts, choices=choices, condition=condition, wordings=self.wordings)
                )
                work = total_work(
                    [make_timeline(t, grid, max_tokens, setup.tokenizer).checked_work() for t in twins]
                )
                yield HistoryShard(TRACK, condition, index, work, grid, max_tokens, histories=twins)

    def _from_file(self, path: Path, tracks: list[Track], setup: BenchmarkSetup) -> Iterator[Shard]:
        grid, max_tokens = Grid(self.distances, setup.unit), self.max_tokens or _FILE_TOKENS
        with error_context("errata"):
            errata = Errata(None if self.errata is None else find_data(self.errata, setup.folder))
        with error_context("data"):
            records = scan_file(path, errata, setup, grid, max_tokens, self.limit)
        require(tracks, f"the retrieval tracks need a LongMemEval file, and {self.data} is not one")
        for index, group in enumerate(group_records(records)):
            work = group_work(group)
            searches = Work(work.stream_tokens, histories=len(group), searches=len(group))
            for track in tracks:
                if track == TRACK:
                    shard = HistoryShard(track, "plain", index, work, grid, max_tokens)
                else:
                    ks = tuple(sorted(self.k))
                    shard = HistoryShard(track, "plain", index, searches, Grid((), 1), 0, ks)
                yield shard.referring_to(path, group)


def scan_file(
    path: Path, errata: Errata, setup: BenchmarkSetup, grid: Grid, max_tokens: int, limit: int | None
) -> list[RecordSummary]:
    """Summarizes the records that hold a sample of `limit` questions, keeping none of their text."""
    repairs, records, kinds = Counter[str](), [], {}
    for number, untouched in enumerate(read_histories(path, repairs)):
        history = errata.apply(untouched)
        timeline, works = make_timeline(history, grid, max_tokens, setup.tokenizer), {}
        for gold, question in zip(history.questions, timeline.questions, strict=True):
            kinds[gold.id] = gold.kind
            works[gold.id] = replace(timeline, conversations=(), questions=[question]).work()
        tokens = replace(timeline, questions=()).work().stream_tokens
        corrected = tuple(gold for gold in history.questions if gold.id in errata.corrected)
        records.append(RecordSummary(number, history_digest(untouched), tokens, works, corrected))
    errata.check_all_used()
    setup.report(path, repairs)
    if errata.path:
        setup.report(errata.path, errata.counts)
    require(
        kinds or errata.excluded or not repairs[CALL_QUESTIONS],
        f"every question in {path} expects a tool call; give the file to toolargs",
    )
    require(
        kinds, f"{errata.path} leaves out every question" if errata.excluded else f"{path} holds no questions"
    )
    return with_questions(records, stratified_sample(kinds, limit, setup.seed, setup.skip))
