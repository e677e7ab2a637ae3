"""The shards and episodes of any official protocol."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from memhorizon.core.benchmark import BenchmarkSetup, Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Episode, Probes, Question, VerbatimHistory
from memhorizon.core.errors import require, require_known
from memhorizon.core.reader import chat_format_of
from memhorizon.core.text.transcript import build_prompt
from memhorizon.tasks.benchmarks.chat.answers import TRACK, base_sample, find_evidence
from memhorizon.tasks.benchmarks.chat.sampling import stratified_sample
from memhorizon.tasks.benchmarks.chat.timeline import Grid, ScheduledQuestion, Timeline, question_tokens
from memhorizon.tasks.benchmarks.history_files import (
    FileShard,
    RecordSummary,
    group_records,
    group_work,
    history_digest,
    load_histories,
    with_questions,
)
from memhorizon.tasks.benchmarks.official.protocol import OfficialHistory, OfficialProtocol
from memhorizon.tasks.datasets.history import GoldQuestion, History
from memhorizon.tasks.datasets.io.json_records import QuestionIds
from memhorizon.tasks.scoring.grading import grading_rule
from memhorizon.tasks.scoring.official.scoring import OfficiallyScoredShard

_UNLIMITED_REPLY = 2048  # tokens, where a protocol sets no limit, since a window must leave room for it
_SEAM_TOKENS = 16  # the most of a history's end that is tokenized with each question
_NO_GRID = Grid((), 1)


@dataclass(frozen=True)
class OfficialShard(OfficiallyScoredShard, FileShard):
    protocol: OfficialProtocol
    title: str

    def read_histories(self) -> tuple[History, ...]:
        return load_histories(self.protocol, Path(self.path), self.numbers, self.extracts)

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        return (self._episode(cast(OfficialHistory, each), tokenizer) for each in self.loaded().histories)

    def _episode(self, history: OfficialHistory, tokenizer: Tokenizer) -> Episode:
        steps = tuple(Timeline(history.conversations, (), _NO_GRID, tokenizer).events())
        history_tokens: int = yield VerbatimHistory(steps, history.chat)
        questions = [_question(history, gold, self.max_tokens) for gold in history.questions]
        answers: list[Answer] = yield Probes(tuple(questions))
        samples = []
        for gold, question, answer in zip(history.questions, questions, answers, strict=True):
            asked = history.asked[gold.id]
            tokens = sum(build_prompt(question, (answer.notes,)).lengths(tokenizer))
            sample = base_sample(
                gold,
                ScheduledQuestion(0, question),
                answer,
                track=TRACK,
                kind=gold.kind,
                expected=gold.answer,
                abstain=gold.abstain,
                rule=grading_rule(gold),
                protocol=self.title,
                prompt_tokens=history_tokens + _SEAM_TOKENS + tokens,
                reply_cut=answer.cut,
                reply_limit=answer.limit,
            )
            if answer.text is not None:
                sample = replace(sample, answer=self.protocol.read_reply(answer.text, asked))
            samples.append(self.protocol.score(sample, asked))
        return samples


def official_shards(
    protocol: OfficialProtocol,
    path: Path,
    setup: BenchmarkSetup,
    limit: int | None,
    max_tokens: int | None,
    subsets: Sequence[str] = (),
) -> list[OfficialShard]:
    """Returns the shards for a sample of `limit` questions, of the kinds in `subsets` or else of all."""
    reply_tokens = max_tokens or protocol.max_tokens or _UNLIMITED_REPLY
    records, kinds = _scan(protocol, path, setup, reply_tokens)
    require(kinds, f"{path} holds no questions")
    require_known("subset in this file named", subsets, set(kinds.values()))
    kinds = {name: kind for name, kind in kinds.items() if kind in subsets or not subsets}
    chosen = stratified_sample(kinds, limit, setup.seed, setup.skip)

    title, deviations = protocol.standing(path, asks=True)
    if len(chosen) < len(kinds):
        deviations.append(f"limit leaves {len(chosen):,} of {len(kinds):,} questions")
    if protocol.max_tokens not in (None, reply_tokens):
        deviations.append(f"max_tokens is {reply_tokens:,}, not {protocol.max_tokens:,}")
    if setup.local and not chat_format_of(setup.tokenizer):
        deviations.append("the model has no chat template")
    return [
        OfficialShard(
            TRACK, "plain", index, group_work(group), protocol, tuple(deviations), reply_tokens, title
        ).referring_to(path, group)
        for index, group in enumerate(group_records(with_questions(records, chosen)))
    ]


def _scan(
    protocol: OfficialProtocol, path: Path, setup: BenchmarkSetup, max_tokens: int
) -> tuple[list[RecordSummary], dict[str, str]]:
    """Returns a summary of each record, and the kind of each question by its id."""
    repairs, ids, records, kinds = Counter[str](), QuestionIds(), [], {}
    for number, parse in enumerate(protocol.parsers(path)):
        history, works = parse(repairs), {}
        ids.add_record(f"{path}: record {number + 1}", (gold.id for gold in history.questions))
        for gold in history.questions:
            tokens = question_tokens(_question(history, gold, max_tokens), setup.tokenizer) + _SEAM_TOKENS
            works[gold.id] = Work(0, questions=1, question_tokens=tokens, longest_question=tokens)
            kinds[gold.id] = gold.kind
        stream = Timeline(history.conversations, (), _NO_GRID, setup.tokenizer).work().stream_tokens
        records.append(RecordSummary(number, history_digest(history), stream, works))
    first, *others = protocol.files(path)
    setup.report(first, repairs)
    setup.files.update(others)
    return records, kinds


def _question(history: OfficialHistory, gold: GoldQuestion, max_tokens: int) -> Question:
    """Gives it no clues, since the evidence is traced through our own transcript and not through theirs."""
    evidence, _ = find_evidence(history.conversations, gold)
    return Question(
        gold.text,
        max_tokens=max_tokens,
        time=gold.time,
        role="user",
        wording=history.asked[gold.id].wording,
        evidence=evidence,
        unmarked=not (gold.abstain or evidence),
    )
