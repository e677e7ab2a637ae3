"""Reads LongMemEval's hypothesis files: each record is a system's answer to one question."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from memhorizon.core.errors import require
from memhorizon.tasks.datasets.conversations import CALL_FIELDS
from memhorizon.tasks.datasets.io.fields import (
    AnyText,
    Fields,
    Name,
    fold,
    is_empty,
    truth_to_text,
    validate_record,
)
from memhorizon.tasks.datasets.io.json_records import parse_records
from memhorizon.tasks.datasets.io.json_schema import as_json


class Hypothesis(Fields):
    synonyms: ClassVar = {"tool_call": CALL_FIELDS}

    question_id: Name
    hypothesis: Annotated[AnyText, BeforeValidator(truth_to_text)] | None  # None if no answer was made
    tool_call: Any = None  # beside the text, as the chat APIs give it


def read_hypotheses(
    path: Path, known_ids: Container[str] | None = None, call_ids: Container[str] = ()
) -> Iterator[Hypothesis]:
    """Yields a file's answers. Given `known_ids`, it refuses an answer to any other question.

    Where a question in `call_ids` is answered with a call, the hypothesis is that call's JSON.
    """

    def parse(record: dict[str, Any]) -> Hypothesis:
        has_call = any(fold(name) in map(fold, ("tool_call", *CALL_FIELDS)) for name in record)
        has_text = "hypothesis" in map(fold, record)
        row = validate_record(
            Hypothesis, record | {"hypothesis": None} if has_call and not has_text else record
        )
        known = known_ids is None or row.question_id in known_ids
        require(known, f'question_id: the data has no question "{row.question_id}"; name the right data')
        if row.question_id in call_ids and not is_empty(row.tool_call):
            row.hypothesis = row.tool_call if isinstance(row.tool_call, str) else as_json(row.tool_call)
        return row

    return parse_records(path, parse, lambda row: [row.question_id])
