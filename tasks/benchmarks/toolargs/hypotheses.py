"""Scores a reply that was made elsewhere, to a question that expects a tool call."""

from collections import Counter

from memhorizon.backends.models.endpoint.text_calls import calls_in_text
from memhorizon.core.text.reasoning import strip_reasoning
from memhorizon.core.tools import Tool
from memhorizon.tasks.benchmarks.toolargs.metrics import compare
from memhorizon.tasks.benchmarks.toolargs.own_calls import make_task
from memhorizon.tasks.datasets.history import CallQuestion, ToolTask
from memhorizon.tasks.scoring.hypotheses import ScoredAnswer

NO_CALL = "the reply holds no call"
_NO_TOOLS = "it expects a call, and its record lists no tools; give --tools"


def score_call(expected: CallQuestion, reply: str | None, tools: tuple[Tool, ...]) -> ScoredAnswer:
    """Gives the verdict that `toolargs` would. `tools` serve a question whose record lists none."""
    question, correct, detail = expected.question, None, None
    if not (expected.tools or tools):  # only a schema tells which arguments are free, or have a default
        status, detail = "unscored", _NO_TOOLS
    else:
        task, status = make_task(expected, tools, Counter()), "missing"
        if reply is not None:
            detail = _mistake(task, reply)
            status, correct = "scored", detail is None
    return ScoredAnswer(
        question_id=question.id,
        question_type=question.kind,
        abstention=False,
        status=status,
        correct=correct,
        hypothesis=reply,
        scorer="exact",
        detail=detail,
        token_f1=None,
        judge_reply=None,
        offline_correct=None,
        cluster=question.cluster or question.id,
    )


def _mistake(task: ToolTask, reply: str) -> str | None:
    """Returns what is wrong with the reply's first call, or None if it is right."""
    calls = calls_in_text(strip_reasoning(reply), {tool.name: tool.schema for tool in task.offered})
    if not calls:
        return NO_CALL
    metrics, wrong = compare(calls[0], task.gold, task.tool, task.offered, free=task.free)
    if metrics["whole_call"]:
        return None
    if not metrics["tool_name"]:
        return f"it calls {calls[0].name}, and not {task.tool.name}"
    return f"wrong arguments: {', '.join(sorted(wrong)) or 'they are not a JSON object'}"
