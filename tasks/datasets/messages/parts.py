"""Reads a message's content: text, tool calls, tool results, and what cannot be shown as text.

The shapes are those of OpenAI's chat and Responses APIs, Anthropic's blocks, Gemini's parts and LangChain.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from memhorizon.core.errors import InputError, require
from memhorizon.core.tools import Call
from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.datasets.io.fields import as_list, count_named, count_unread, fold
from memhorizon.tasks.datasets.io.json_schema import as_json
from memhorizon.tasks.datasets.messages.loose import LooseObject

CALL_ID = ("toolcallid", "tooluseid", "callid")
_REASONING = ("thinking", "redactedthinking", "reasoning", "reasoningcontent", "thoughts", "reasoningrecap")
_CALL_ENDINGS = ("call", "tooluse")
_RESULT_ENDINGS = ("toolresult", "calloutput", "functionresponse", "toolresponse", "executionresult")
_MEDIA = {
    **dict.fromkeys(("image", "imageurl", "inputimage", "imagefile", "imageassetpointer"), "image"),
    **dict.fromkeys(("audio", "inputaudio", "outputaudio", "audiourl", "audioassetpointer"), "audio"),
    **dict.fromkeys(("video", "videourl"), "video"),
    **dict.fromkeys(("file", "inputfile", "document", "inlinedata", "filedata", "textplain"), "file"),
}
# Gemini and Bedrock give a part no type, and put it under one of these.
_WRAPPERS = (
    *("functioncall", "functionresponse", "tooluse", "toolresult", "codeexecutionresult"),
    *("reasoningcontent", *_MEDIA),
)
_MEDIA_DATA = (  # the medium itself, for which its mark stands
    *("data", "url", "imageurl", "base64", "bytes", "filedata", "fileid", "fileuri"),
    *("format", "detail"),
)
_ENCODED = ("encryptedcontent", "base64", "signature", "thoughtsignature", "b64json")


class ToolCall(NamedTuple):
    call: Call
    id: str | None


class ToolResult(NamedTuple):
    text: str
    tool: str | None
    call_id: str | None


Part: TypeAlias = str | ToolCall | ToolResult


def is_part(kind: str) -> bool:
    """Returns whether an item of this type is a call, a result or reasoning, which need no role."""
    return kind in _REASONING or kind.endswith((*_CALL_ENDINGS, *_RESULT_ENDINGS))


def holds_results(content: Any) -> bool:
    """Returns whether a tool's message has its output wrapped in parts that are tool results."""
    items = [item for item in as_list(content) if isinstance(item, dict)]
    return any(
        fold(str(name)).endswith(_RESULT_ENDINGS) for item in items for name in (item.get("type"), *item)
    )


def read_parts(content: Any, repairs: Repairs) -> Iterator[Part]:
    if isinstance(content, list):
        for part in content:
            yield from read_parts(part, repairs)
    elif isinstance(content, dict):
        yield from _read_part(content, repairs)
    elif content is not None:
        yield json.dumps(content) if isinstance(content, bool) else str(content)


def read_call(given: Any, repairs: Repairs, default_name: str | None = None) -> ToolCall:
    require(isinstance(given, dict), "a tool call should be an object with a name and arguments")
    fields = LooseObject(given)
    call_id = fields.take_text(*CALL_ID, "id")
    if isinstance(inner := fields.get("function", "custom"), dict):
        fields.take("function", "custom")
        fields = fields.inside(inner)
    name = fields.take_text("name", "toolname") or default_name
    if name is None:
        raise InputError("a tool call has no name; add it")
    arguments = fields.take(
        "arguments", "args", "input", "parameters", "action", "operation", "queries", "code"
    )
    _count_rest(fields, "tool calls", repairs)
    with suppress(ValueError, RecursionError):
        for _ in range(2):  # an object, its JSON, or that encoded once more
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    arguments = {} if arguments is None else arguments
    repairs["arguments in a history that are not an object, kept as text"] += not isinstance(arguments, dict)
    try:
        return ToolCall(Call(name, as_json(arguments)), call_id)
    except InputError:  # such as NaN
        return ToolCall(Call(name, as_json(str(arguments))), call_id)


def read_output(output: Any, repairs: Repairs) -> str:
    """Returns a tool's output as text. It is a list of parts, or else any JSON."""
    if isinstance(output, str) or output is None:
        return output or ""
    if isinstance(output, list) and output and all(map(_is_content, output)):
        return "\n".join(part for part in read_parts(output, repairs) if isinstance(part, str))
    return as_json(_without_encoded(output))


def _is_content(item: Any) -> bool:
    """Tells a part of a tool's output from a row of data that happens to have a `type` or a `text`."""
    if not isinstance(item, dict):
        return False
    kind = fold(str(item.get("type", "")))
    if kind in _MEDIA:
        return not item.keys().isdisjoint({"source", "image_url", "file_data", "file_id", "base64", "data"})
    return "text" in item and item.keys() <= {"type", "text", "annotations", "citations", "cache_control"}


def _read_part(given: dict[str, Any], repairs: Repairs) -> Iterator[Part]:
    fields = LooseObject(given)
    written = fields.take_text("type", "contenttype") or ""
    kind = fold(written)
    if not kind and (wrapper := next((name for name in _WRAPPERS if fields.get(name)), None)):
        inner = fields.take(wrapper)
        kind, fields = wrapper, fields.inside(inner if isinstance(inner, dict) else {})
    if kind in _REASONING or fields.take("thought") is True:
        repairs["pieces of a model's reasoning, left out"] += 1
    elif kind.endswith(_RESULT_ENDINGS):
        yield _read_result(fields, repairs)
    elif kind.endswith(_CALL_ENDINGS):
        output = fields.take("output", "results", "error")  # of a tool that the API ran itself
        yield (made := read_call(fields.rest, repairs, written.removesuffix("_call") or None))
        if output is not None:
            yield ToolResult(read_output(output, repairs), made.call.name, made.id)
    elif kind in _MEDIA:
        yield _read_media(_MEDIA[kind], kind, fields, repairs)
    elif fields.names & {"text", "parts", "refusal"} or (kind and "content" in fields.names):
        text = fields.take("text", "parts", "refusal", "content")
        # The Assistants API puts a text under `value`.
        yield from read_parts(text.get("value", text) if isinstance(text, dict) else text, repairs)
        _count_rest(fields, "parts", repairs)
    elif fields.rest:
        count_named(
            f'parts of the type "{written[:40]}", kept as JSON' if kind else "parts kept as JSON", repairs
        )
        yield as_json(_without_encoded(given))


def _read_result(fields: LooseObject, repairs: Repairs) -> ToolResult:
    call_id, tool = fields.take_text(*CALL_ID, "id"), fields.take_text("name", "toolname")
    text = read_output(fields.take("content", "output", "response", "result"), repairs)
    if fields.take("iserror") is True or fields.get("status") == "error":
        text = f"Error: {text}"
    _count_rest(fields, "tool results", repairs)
    return ToolResult(text, tool, call_id)


def _read_media(medium: str, kind: str, fields: LooseObject, repairs: Repairs) -> str:
    """Returns the text of a document or a recording if the part has it, and else a mark such as [image]."""
    for name in (kind, "source"):
        if isinstance(inner := fields.get(name), dict):
            fields.take(name)
            fields.absorb(LooseObject(inner))
    mime = fields.take_text("mimetype", "mediatype") or ""
    medium = next((name for name in ("image", "audio", "video") if mime.startswith(name)), medium)
    title = fields.take_text("title", "filename", "displayname", "name", "alt", "alttext", "caption")
    mark = f"[{medium}: {title}]" if title else f"[{medium}]"
    is_text = fields.get("type") in ("text", "content")  # the source of one of Anthropic's documents
    text = fields.take("transcript", "text", "extractedcontent", *(("data", "content") if is_text else ()))
    if (rows := fields.take("fields")) is not None:  # of one of Slack's attachments
        text = f"{read_output(text, repairs)} {read_output(rows, repairs)}".strip()
    said = [fields.take_text(name) for name in ("context", "pretext", "description")]
    if text is None:
        repairs[f"{medium} parts, replaced by [{medium}]"] += 1
    for name in (kind, *_MEDIA_DATA):
        if isinstance(fields.get(name), str):
            fields.take(name)
    _count_rest(fields, "parts", repairs)
    return " ".join(filter(None, [mark, *said, read_output(text, repairs)]))


def _count_rest(fields: LooseObject, what: str, repairs: Repairs) -> None:
    for name in ("type", "id", "index", "status"):  # these only serve the API
        fields.take(name)
    count_unread(fields.rest, what, repairs)


def _without_encoded(value: Any, key: str = "") -> Any:
    """Cuts out of JSON the long strings that no reader could decode."""
    if isinstance(value, dict):
        return {name: _without_encoded(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_encoded(item) for item in value]
    return "…" if isinstance(value, str) and len(value) > 200 and fold(key) in _ENCODED else value
