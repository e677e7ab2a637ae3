"""Reads the questions that expect a tool call from a user's own conversations."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from memhorizon.core.errors import error_context, require, require_known
from memhorizon.core.tools import Call, Tool
from memhorizon.tasks.benchmarks.chat.sampling import stratified_sample
from memhorizon.tasks.benchmarks.toolargs import parameters
from memhorizon.tasks.datasets.conversations import CALL_QUESTIONS
from memhorizon.tasks.datasets.errata import Errata
from memhorizon.tasks.datasets.formats import read_histories
from memhorizon.tasks.datasets.history import CallQuestion, Repairs, TaskHistory, ToolTask
from memhorizon.tasks.datasets.io.fields import count_named
from memhorizon.tasks.datasets.io.json_schema import as_json, schema_error

_SENTENCE_WORDS = 4  # prose of this length is never written the same way twice


def read_task_histories(
    path: Path,
    tools: tuple[Tool, ...],
    errata: Errata,
    limit: int | None,
    seed: int,
    repairs: Repairs,
    skip: int = 0,
) -> Iterator[TaskHistory]:
    """Yields the histories that hold a sample of `limit` tasks. `tools` serve the records that list none."""
    kinds = dict[str, str]()
    for number, history in enumerate(read_histories(path, repairs, errata), 1):
        repairs["questions that expect a text, which `longmemeval` asks"] += len(history.questions)
        with error_context(f"{path}: record {number}"):
            tasks = [make_task(each, tools, repairs) for each in history.calls]
        kinds |= {task.id: task.kind for task in tasks}
    require(
        repairs.pop(CALL_QUESTIONS, 0), f"no question in {path} has a tool_call; give the file to longmemeval"
    )
    require(kinds, f"{errata.path} leaves out every question that expects a call")
    chosen = stratified_sample(kinds, limit, seed, skip)
    for history in read_histories(path, errata=Errata(errata.path)):
        if calls := [each for each in history.calls if each.question.id in chosen]:
            yield TaskHistory(history.conversations, tuple(make_task(c, tools, Counter()) for c in calls))


def make_task(expected: CallQuestion, tools: tuple[Tool, ...], repairs: Repairs) -> ToolTask:
    question, offered = expected.question, expected.tools or tools
    with error_context(f'the question "{question.id}": tool_call'):
        require(offered, "no tools are offered; list them in the record, or name a file of them as tools")
        by_name = {tool.name: tool for tool in offered}
        require_known("tool", [expected.call.name], by_name)
        tool, arguments = by_name[expected.call.name], expected.call.values or {}
        names, required = parameters.parameter_names(tool), parameters.required_names(tool)
        problem = schema_error(parameters.with_optional(tool, names), arguments)
        require(not problem, f"it breaks the schema: {problem}")
    prose = [name for name in names if parameters.is_prose(tool, name)]
    sentences = [name for name in prose if len(str(arguments.get(name)).split()) >= _SENTENCE_WORDS]
    compared = {name: value for name, value in arguments.items() if name not in sentences}
    free = tuple(name for name in names if name in (*required, *prose) and name not in compared)
    for name in free:
        if name in (*required, *sentences):
            count_named(f'expected calls in which any "{name[:40]}" is accepted', repairs)
    return ToolTask(
        id=question.id,
        kind=question.kind,
        request=question.text,
        tool=tool,
        gold=Call(tool.name, as_json(compared)),
        evidence=question.evidence,
        asides=(),
        offered=offered,
        cluster=question.cluster,
        free=free,
        time=question.time,
        user=question.user,
        unmarked=not question.evidence,
    )
