"""Reads MLflow's traces, as `Trace.to_json`, `mlflow traces search` and `mlflow.search_traces` give them."""

from collections.abc import Iterator, Mapping
from typing import Any

from memhorizon.core.errors import InputError, error_context, require
from memhorizon.tasks.datasets.io.fields import as_list
from memhorizon.tasks.datasets.logs.formats import chat, genai
from memhorizon.tasks.datasets.logs.pieces import Entry, Kind, Piece
from memhorizon.tasks.datasets.logs.reading import Reading, Records, as_object, as_objects, parse_json

_MODEL_TYPES = ('"LLM"', '"CHAT_MODEL"')  # an attribute's value is JSON
_INPUTS, _OUTPUTS = "mlflow.spanInputs", "mlflow.spanOutputs"
_QUESTIONS = ("question", "query", "message", "user_message", "user_input", "prompt", "text")
_ANSWERS = ("answer", "response", "reply", "result", "text")


def is_mlflow(record: Mapping[str, Any]) -> bool:
    return {"info", "data"} <= record.keys() or {"trace", "trace_id"} <= record.keys() or "traces" in record


def read_mlflow(records: Records, reading: Reading) -> Iterator[Piece]:
    for outer, record in records:
        is_page = "traces" in record
        if record.get("next_page_token"):
            reading.repairs["pages of traces that have a next page, which may not be in the file"] += 1
        for number, trace in enumerate(
            as_list(record["traces"]) if is_page else [record.get("trace", record)], 1
        ):
            place = f"{outer}, trace {number}" if is_page else outer
            try:
                pieces = _read_trace(place, as_object("trace", trace), reading)
            except InputError as error:
                reading.reject(place, error)
            else:
                reading.repairs["traces without messages, left out"] += not pieces
                yield from pieces


def _read_trace(place: str, trace: dict[str, Any], reading: Reading) -> list[Piece]:
    """Returns the trace's model calls, or else what went into its root span and came out."""
    info = as_object("info", trace.get("info"))
    spans = as_objects("data.spans", as_object("data", trace.get("data")).get("spans"))
    require(spans, "data.spans: there are none; export traces with their spans")
    labels = [as_object(key, info.get(key)) for key in ("trace_metadata", "request_metadata", "tags")]
    conversation, user = (genai.find_id(ours, reading, *labels) for ours in ("conversation", "user"))

    def read(span: dict[str, Any]) -> list[Piece]:
        with error_context(f"span {str(span.get('name'))[:40]}"):
            asked, replies = _read_span(place, as_object("attributes", span.get("attributes")), reading)
            # MLflow 2 has the shorter names.
            start, end = (
                span.get(f"{edge}_time_unix_nano") or span.get(f"{edge}_time") for edge in ("start", "end")
            )
            ended = reading.times.read(place, end)
            replies = [Entry(*entry[:4], ended) for entry in replies]
            return (
                [Piece(Kind.REQUEST, asked, conversation, user, reading.times.read(place, start), replies)]
                if asked or replies
                else []
            )

    models = {_span_id(span): span for span in spans if _is_model(span)}
    # A framework's span for a call may hold the client library's span for the same one.
    pieces = [piece for span in models.values() if _parent(span) not in models for piece in read(span)]
    return pieces or [piece for span in spans if not _parent(span) for piece in read(span)]


def _is_model(span: dict[str, Any]) -> bool:
    return as_object("attributes", span.get("attributes")).get("mlflow.spanType") in _MODEL_TYPES


def _span_id(span: dict[str, Any]) -> str:
    return str(span.get("span_id") or as_object("context", span.get("context")).get("span_id"))


def _parent(span: dict[str, Any]) -> str:
    return str(span.get("parent_span_id") or span.get("parent_id") or "")


def _read_span(place: str, attributes: dict[str, Any], reading: Reading) -> tuple[list[Entry], list[Entry]]:
    inputs, outputs = (_decode(key, attributes.get(key)) for key in (_INPUTS, _OUTPUTS))
    if genai.INPUT in attributes:  # the span came from OpenTelemetry
        names = genai.INPUT, genai.OUTPUT, genai.SYSTEM
        return genai.read_attributes(
            place, {name: _decode(name, attributes.get(name)) for name in names}, reading
        )
    if isinstance(inputs, list) and all(isinstance(item, dict) for item in inputs):
        inputs = {"messages": inputs}
    if isinstance(inputs, dict) and chat.find_messages(request := chat.find_request(inputs)):
        asked = chat.read_request(place, request, reading)
    elif (question := _text(inputs, _QUESTIONS)) is not None:
        asked = reading.message(place, {"role": "user", "content": question})
    else:
        return [], []
    if isinstance(outputs, dict) and isinstance(messages := outputs.get("messages"), list):
        # LangGraph returns its whole state, in which only what follows the user's last message is new.
        entries = reading.messages(place, "messages", messages)
        last = max((index for index, entry in enumerate(entries) if entry.role == "user"), default=-1)
        return asked, entries[last + 1 :]
    return asked, chat.read_response(place, _text(outputs, _ANSWERS) or outputs, reading)


def _decode(key: str, value: Any) -> Any:
    with error_context(key):
        return parse_json(value) if isinstance(value, str) else value


def _text(value: Any, names: tuple[str, ...]) -> str | None:
    """Returns the text that an application's function took or returned."""
    if isinstance(value, dict):
        value = next((value[name] for name in names if isinstance(value.get(name), str)), None)
    return value if isinstance(value, str) else None
