"""Reads an entire data file or suite for `memhorizon check`, and counts what it holds."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from memhorizon.core.errors import error_context, require
from memhorizon.core.suite.paths import find_path
from memhorizon.core.suite.yaml_file import built_in_suites
from memhorizon.tasks.benchmarks.threeh.templates import GROUPS, read_templates
from memhorizon.tasks.benchmarks.toolargs.toolbox import read_toolbox
from memhorizon.tasks.datasets import beam, factconsolidation, mem2actbench
from memhorizon.tasks.datasets.errata import Errata
from memhorizon.tasks.datasets.formats import ERRATA, HYPOTHESES, TASKS, TURNS, detect_format, read_histories
from memhorizon.tasks.datasets.history import Conversation, FileHistory, History, Repairs
from memhorizon.tasks.datasets.hypotheses import read_hypotheses
from memhorizon.tasks.datasets.io.documents import read_document
from memhorizon.tasks.datasets.io.hub import find_data
from memhorizon.tasks.datasets.io.json_records import read_records
from memhorizon.tasks.datasets.io.tool_lists import starts_tool_list
from memhorizon.tasks.datasets.logs import is_log, read_logs
from memhorizon.tasks.datasets.logs.formats.proxy import find_marker
from memhorizon.tasks.datasets.logs.lengths import count_reaching, measure_lengths, percentiles


@dataclass(frozen=True)
class FileReport:
    """The counts that `memhorizon check` prints. None means that the format has no such thing."""

    format: str
    questions: int
    turns: int | None = None
    repairs: dict[str, int] = field(default_factory=dict)
    histories: int | None = None
    conversations: int | None = None
    abstention_questions: int | None = None
    types: dict[str, int] = field(default_factory=dict)
    independent_histories: int | None = None  # intervals rest on this number, and not on that of questions
    earliest: str | None = None  # this and `latest` show how the dates were read
    latest: str | None = None
    corrected_questions: int | None = None  # this and `excluded_questions` are by errata
    excluded_questions: int | None = None


@dataclass(frozen=True)
class LogReport(FileReport):
    """A log has no questions. The lengths of its histories show which distances it can test."""

    users: int = 0
    turns_in_a_history: dict[str, int] = field(default_factory=dict)  # percentiles
    estimated_tokens_in_a_history: dict[str, int] = field(default_factory=dict)
    histories_reaching: dict[str, int] = field(default_factory=dict)  # by a distance in estimated tokens
    bad_rows: tuple[str, ...] = ()


def check_file(name: str, errata: str | None = None, columns: Mapping[str, str] = {}) -> FileReport:
    if marker := find_marker(name):
        return _log(marker, columns)
    if columns:
        require(errata is None, "--column is for a log, which has no questions for --errata to correct")
        return _log(find_data(name), columns)
    if errata is not None:
        return _histories(find_data(name), Errata(find_data(errata)))
    path = find_path(name)
    if name in built_in_suites() and not path:
        return _suite(name)
    if path and path.is_dir() and (path / mem2actbench.TASKS_FILE).is_file():
        return _tasks(path / mem2actbench.TASKS_FILE)
    if path and beam.is_beam(path):
        return _report(path, beam.FORMAT, beam.read_histories, Errata())
    path = find_data(name)
    if factconsolidation.is_factconsolidation(path):
        return _report(path, factconsolidation.FORMAT, factconsolidation.read_histories, Errata())
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    if not is_yaml and is_log(path):  # before documents, since a logged request may have tools
        return _log(path, {})
    if is_yaml or _is_json_document(path):
        return _document(name, path)
    file_format = detect_format(path)
    if file_format == HYPOTHESES:
        return FileReport(HYPOTHESES, sum(1 for _ in read_hypotheses(path)))
    if file_format == ERRATA:
        return FileReport(ERRATA, len(Errata(path)))
    if file_format == TASKS:
        return _tasks(path)
    return _sessions(path) if file_format == TURNS else _histories(path, Errata())


def _is_json_document(path: Path) -> bool:
    with closing(read_records(path)) as stream:
        first = next(stream)[1]
    return bool(first.keys() & {"benchmarks", *GROUPS}) or starts_tool_list(first)


def _document(name: str, path: Path) -> FileReport:
    """Reports on a file of tools, a file of templates or a suite."""
    with error_context(name):
        document = read_document(path)
        require(document is not None, "it is empty")
    keys = document.keys() if isinstance(document, dict) else set()
    if isinstance(document, list) or keys & {"tools", "jsonrpc"}:
        repairs: Repairs = Counter()
        kinds = Counter(str(kind) for recipe in read_toolbox(path, repairs) for kind in recipe.kinds)
        return FileReport("tools", kinds.total(), repairs=dict(repairs), types=dict(kinds))
    if keys & set(GROUPS):
        groups = {group: len(templates) for group, templates in read_templates(path).items()}
        return FileReport("templates", sum(groups.values()), types=groups)
    return _suite(name)


def _sessions(path: Path) -> FileReport:
    repairs: Repairs = Counter()
    conversations = mem2actbench.read_sessions(path, repairs).conversations
    return FileReport(TURNS, 0, _count_turns(conversations), dict(+repairs), len(conversations))


def _tasks(path: Path) -> FileReport:
    """Reports on Mem2ActBench's tasks, and on the histories beside them if they are there."""
    repairs: Repairs = Counter()
    beside = mem2actbench.find_turns_file(path)
    sessions = mem2actbench.read_sessions(beside, repairs) if beside else mem2actbench.Sessions()
    types = Counter(task.kind for task, _ in mem2actbench.read_tasks(path, sessions, repairs))
    turns = _count_turns(sessions.conversations) if beside else None
    count = len(sessions.conversations) if beside else None
    return FileReport(TASKS, types.total(), turns, dict(+repairs), count, types=dict(sorted(types.items())))


def _histories(path: Path, errata: Errata) -> FileReport:
    return _report(path, detect_format(path), functools.partial(read_histories, errata=errata), errata)


def _report(
    path: Path, name: str, read: Callable[[Path, Repairs], Iterable[History]], errata: Errata
) -> FileReport:
    repairs: Repairs = Counter()
    types: Counter[str] = Counter()
    clusters: set[str] = set()
    span: list[datetime] = []
    count = conversations = turns = abstentions = 0
    for history in read(path, repairs):
        count += 1
        conversations += len(history.conversations)
        turns += _count_turns(history.conversations)
        calls = history.calls if isinstance(history, FileHistory) else ()
        questions = (*history.questions, *(each.question for each in calls))
        types.update(question.kind for question in questions)
        abstentions += sum(question.abstain for question in history.questions)
        clusters.update(question.cluster or question.id for question in questions)
        span += [each.time for each in history.conversations if each.time]
        span += [message.time for each in history.conversations for message in each.messages if message.time]
        span = span and [min(span), max(span)]
    earliest, latest = [time.isoformat(timespec="minutes") for time in span] or (None, None)
    return FileReport(
        format=name,
        questions=types.total(),
        turns=turns,
        repairs=dict(repairs + errata.counts),
        histories=count,
        conversations=conversations,
        abstention_questions=abstentions,
        types=dict(sorted(types.items())),
        independent_histories=len(clusters),
        earliest=earliest,
        latest=latest,
        corrected_questions=len(errata.corrected) if errata.path else None,
        excluded_questions=len(errata.excluded) if errata.path else None,
    )


def _log(path: Path, columns: Mapping[str, str]) -> LogReport:
    logs = read_logs(path, columns)
    lengths = measure_lengths(logs.histories)
    return LogReport(
        format=logs.format,
        questions=0,
        turns=sum(lengths.messages),
        repairs=dict(sorted(logs.repairs.items())),
        histories=len(logs.histories),
        conversations=lengths.conversations,
        earliest=lengths.earliest.isoformat(timespec="minutes") if lengths.earliest else None,
        latest=lengths.latest.isoformat(timespec="minutes") if lengths.latest else None,
        users=lengths.users,
        turns_in_a_history=percentiles(lengths.messages),
        estimated_tokens_in_a_history=percentiles(lengths.tokens),
        histories_reaching=count_reaching(lengths.tokens),
        bad_rows=logs.bad_rows,
    )


def _count_turns(conversations: Sequence[Conversation]) -> int:
    return sum(len(conversation.messages) for conversation in conversations)


def _suite(name: str) -> FileReport:
    """Plans a suite, which checks all that a run would check before it starts."""
    from memhorizon.core.suite.schema import load_suite
    from memhorizon.tasks.catalog import load_catalog

    load_catalog()
    suite = load_suite(name)

    from memhorizon.tasks.planning.plan import make_plan

    # Every system is asked the same questions, so each shard counts once.
    plan = make_plan(suite)
    shards = {id(job.shard): job.shard for job in plan.jobs}
    repairs = {f"{text} ({file})": count for file, own in plan.repairs.items() for text, count in own.items()}
    return FileReport("suite", sum(shard.work.questions for shard in shards.values()), repairs=repairs)
