"""The options of `longmemeval`, and how they become shards."""

from collections import Counter
from collections.abc import Iterable, Iterator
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
from memhorizon.tasks.benchmarks.longmemeval.generated import Ability, twin_histories
from memhorizon.tasks.benchmarks.longmemeval.shards import HistoryRef, HistoryShard, history_digest
from memhorizon.tasks.benchmarks.options import DEFAULT_DISTANCES, Distractors, HorizonBenchmark
from memhorizon.tasks.benchmarks.sharding import split_evenly, total_work
from memhorizon.tasks.datasets.errata import Errata
from memhorizon.tasks.datasets.formats import detect_format, read_histories
from memhorizon.tasks.datasets.history import GoldQuestion
from memhorizon.tasks.datasets.io.hub import find_data

Track = Literal["answers", "session_retrieval", "turn_retrieval"]

_GENERATED_TOKENS, _FILE_TOKENS = 12, 48  # the defaults of max_tokens
_HISTORIES_PER_SHARD = 16
_SHORT_HISTORY = 4000  # tokens; a shorter one counts as a fraction of a history
_QUESTIONS_PER_SHARD = 256
_TOKENS_PER_SHARD = 3_000_000  # about 12 MB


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

    def __post_init__(self) -> None:
        if self.data is None:
            unused: tuple[str, ...] = ("limit", "k", "errata")
            check_unused(self, unused, "is for a file; give data, or size generated histories with samples")
            require(TRACK in self.tracks, "the retrieval tracks need a LongMemEval file; give data")
        else:
            unused = ("samples", "abilities", "conditions", "wordings", "answers", "distractors")
            check_unused(self, unused, "is for generated histories; remove it, and size a file with limit")

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        return list(self._generated(setup) if self.data is None else self._from_file(self.data, setup))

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

    def _from_file(self, name: str, setup: BenchmarkSetup) -> Iterator[Shard]:
        grid, max_tokens = Grid(self.distances, setup.unit), self.max_tokens or _FILE_TOKENS
        with error_context("errata"):
            errata = Errata(None if self.errata is None else find_data(self.errata, setup.folder))
        with error_context("data"):
            path = find_data(name, setup.folder)
            records = scan_file(path, errata, setup, grid, max_tokens, self.limit)
        tracks = [track for track in self.tracks if track == TRACK or detect_format(path) == "longmemeval"]
        require(tracks, f"the retrieval tracks need a LongMemEval file, and {name} is not one")
        for index, group in enumerate(group_records(records)):
            asked = total_work([work for record in group for work in record.questions.values()])
            tokens = sum(record.stream_tokens for record in group)
            work = replace(asked, stream_tokens=tokens, histories=len(group))
            refs = tuple(HistoryRef(each.digest, tuple(each.questions), each.corrected) for each in group)
            source = refs, str(path.resolve()), tuple(record.number for record in group)
            searches = Work(tokens, histories=len(group), searches=len(group))
            for track in tracks:
                if track == TRACK:
                    yield HistoryShard(track, "plain", index, work, grid, max_tokens, (), (), *source)
                else:
                    ks = tuple(sorted(self.k))
                    yield HistoryShard(track, "plain", index, searches, Grid((), 1), 0, ks, (), *source)


@dataclass(frozen=True)
class RecordSummary:
    number: int
    digest: str
    stream_tokens: int
    questions: dict[str, Work]  # by id
    corrected: tuple[GoldQuestion, ...]

    def select(self, ids: Iterable[str]) -> "RecordSummary":
        questions = {name: self.questions[name] for name in ids}
        corrected = tuple(question for question in self.corrected if question.id in questions)
        return replace(self, questions=questions, corrected=corrected)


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
        kinds, f"{errata.path} leaves out every question" if errata.excluded else f"{path} holds no questions"
    )
    chosen = stratified_sample(kinds, limit, setup.seed)
    records = [record.select(name for name in record.questions if name in chosen) for record in records]
    return [record for record in records if record.questions]


def group_records(records: Iterable[RecordSummary]) -> Iterator[list[RecordSummary]]:
    """Yields the records of each shard. A record with very many questions is split over several."""
    group: list[RecordSummary] = []
    for record in records:
        if group and (
            sum(min(1, other.stream_tokens / _SHORT_HISTORY) for other in group) >= _HISTORIES_PER_SHARD
            or sum(len(other.questions) for other in (*group, record)) > _QUESTIONS_PER_SHARD
            or sum(other.stream_tokens for other in (*group, record)) > _TOKENS_PER_SHARD
        ):
            yield group
            group = []
        *parts, last = map(record.select, split_evenly(list(record.questions), _QUESTIONS_PER_SHARD))
        yield from ([part] for part in parts)
        group.append(last)
    yield group
