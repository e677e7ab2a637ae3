"""Reads a whole data file or suite, and says what it holds."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from memhorizon.core.document import built_in_suites
from memhorizon.core.paths import existing
from memhorizon.tasks.data.files import HYPOTHESES, data_file, format_of, histories, hypotheses
from memhorizon.tasks.data.history import Repairs


@dataclass(frozen=True)
class Report:
    format: str
    questions: int
    turns: int | None = None
    repairs: dict[str, int] = field(default_factory=dict)
    histories: int | None = None
    conversations: int | None = None
    abstention_questions: int | None = None
    types: dict[str, int] = field(default_factory=dict)


def check(name: str) -> Report:
    if name.lower().endswith((".yaml", ".yml")) or (name in built_in_suites() and not existing(name)):
        return _suite(name)
    path = data_file(name)
    found = format_of(path)
    return Report(found, sum(1 for _ in hypotheses(path))) if found == HYPOTHESES else _data(path, found)


def _data(path: Path, name: str) -> Report:
    repairs: Repairs = Counter()
    types: Counter[str] = Counter()
    count = conversations = turns = abstentions = 0
    for history in histories(path, repairs):
        count += 1
        conversations += len(history.conversations)
        turns += sum(len(conversation.messages) for conversation in history.conversations)
        types.update(question.kind for question in history.questions)
        abstentions += sum(question.abstain for question in history.questions)
    return Report(
        name,
        types.total(),
        turns,
        dict(+repairs),
        count,
        conversations,
        abstentions,
        dict(sorted(types.items())),
    )


def _suite(name: str) -> Report:
    """Plans it, which checks all that a run would check before it starts."""
    from memhorizon.core.suite import load_suite
    from memhorizon.tasks.catalog import load_catalog

    load_catalog()
    suite = load_suite(name)

    from memhorizon.tasks.plan import make_plan

    # Every system is asked the same questions, so each shard counts once.
    shards = {id(job.shard): job.shard for job in make_plan(suite).jobs}
    return Report("suite", sum(shard.work.questions for shard in shards.values()))
