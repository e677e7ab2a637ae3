"""The shards of `toolargs`: they ask for each task's call, and score it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from memhorizon.core.benchmark import Shard
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Clue, Episode, Event, Question, Toolset
from memhorizon.core.sample import Sample
from memhorizon.core.text.words import mentions
from memhorizon.tasks.benchmarks.chat.answers import base_sample, evidence_metrics, find_evidence
from memhorizon.tasks.benchmarks.chat.timeline import Grid, ScheduledQuestion, Timeline, call_tokens, event_at
from memhorizon.tasks.benchmarks.toolargs.metrics import compare
from memhorizon.tasks.benchmarks.toolargs.parameters import is_prose, required_names
from memhorizon.tasks.benchmarks.trials import retry_probes, with_trials
from memhorizon.tasks.datasets.history import Aside, TaskHistory, ToolTask

_SPARE_TOKENS = 8  # beyond the right answer's length, rounded up to a multiple of this
_FREE_TOKENS, _MAX_FREE_ARGUMENTS = 24, 3  # the room for what a reader writes in arguments of its own


def make_timeline(history: TaskHistory, grid: Grid, max_tokens: int | None, tokenizer: Tokenizer) -> Timeline:
    def limit(tokens: int) -> int:
        return (tokens // _SPARE_TOKENS + 2) * _SPARE_TOKENS

    def aside(each: Aside) -> Question:
        tokens = len(tokenizer.encode(f" {each.answer}"))
        return Question(each.text, max_tokens=limit(tokens), role="user", lead=each.lead)

    def question(task: ToolTask) -> Question:
        evidence, clues = find_evidence(history.conversations, task)
        quoted = [Event(text, f"quoted {index}", "user") for index, text in enumerate(task.quoted)]
        written = sum(name in required_names(task.tool) or is_prose(task.tool, name) for name in task.free)
        room = _FREE_TOKENS * min(written, _MAX_FREE_ARGUMENTS)
        return Question(
            task.request,
            max_tokens=max_tokens or limit(call_tokens(task.gold, tokenizer) + room),
            time=task.time,
            role="user",
            user=task.user,
            unmarked=task.unmarked,
            tools=task.offered,
            evidence=(*evidence, *quoted),
            clues=(*clues, *map(Clue, quoted)),
            outdated=tuple(Clue(event_at(history.conversations, place)) for place in task.outdated),
            asides=tuple(map(aside, task.asides)),
        )

    return Timeline(history.conversations, list(map(question, history.tasks)), grid, tokenizer)


@dataclass(frozen=True)
class CallShard(Shard):
    histories: tuple[TaskHistory, ...]
    grid: Grid
    max_tokens: int | None

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        return (self._episode(history, tokenizer) for history in self.histories)

    def _episode(self, history: TaskHistory, tokenizer: Tokenizer) -> Episode:
        if len({task.offered for task in history.tasks}) == 1:
            yield Toolset(history.tasks[0].offered)
        script, asks = make_timeline(history, self.grid, self.max_tokens, tokenizer).schedule()
        asked, trials = [ask for ask in asks if not ask.skipped], self.work.trials

        def score(ask: ScheduledQuestion, answer: Answer) -> Sample:
            return self._score(history.tasks[ask.index], ask, answer)

        played = iter(
            (yield from retry_probes(script, trials, lambda n, answer: score(asked[n], answer).correct))
        )
        results = (
            (Answer(None, status="skipped", detail=ask.skipped), []) if ask.skipped else next(played)
            for ask in asks
        )
        return [
            with_trials(score(ask, answer), later, trials)
            for ask, (answer, later) in zip(asks, results, strict=True)
        ]

    def _score(self, task: ToolTask, ask: ScheduledQuestion, answer: Answer) -> Sample:
        tool, offered = task.tool, task.offered
        sample = base_sample(task, ask, answer, track=self.track, kind=task.kind, template=tool.name)
        sample = replace(sample, options=tuple(each.name for each in offered), expected=task.gold.text)
        metrics = evidence_metrics(ask.question, answer)
        comparison = compare(answer.call, task.gold, tool, offered, task.stale, task.free)
        if answer.text is None:
            return replace(sample, metrics=metrics | dict.fromkeys(comparison.metrics))
        # Whether the reader, asked directly, knew each argument that the call got wrong.
        knew = [
            None if reply is None else mentions(reply, aside.answer)
            for aside, reply in zip(task.asides, answer.asides, strict=False)
            if aside.argument in comparison.wrong
        ]
        return replace(
            sample,
            correct=bool(comparison.metrics["whole_call"]),
            scorer="exact",
            called=answer.call is not None,
            metrics=metrics | comparison.metrics,
            chances={"tool_name": 1 / len(offered)},
            stale=bool(comparison.metrics["stale_rate"]) if task.stale else None,
            said=all(knew) if knew and None not in knew else None,
        )
