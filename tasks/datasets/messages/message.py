"""Reads one entry of a log: who spoke, when, and what was said. Every field is read or counted."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from memhorizon.core.errors import InputError, require
from memhorizon.core.text.reasoning import strip_reasoning
from memhorizon.core.tools import Call
from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.datasets.io.fields import as_list, clean_name, count_unread, fold
from memhorizon.tasks.datasets.messages.loose import LooseObject
from memhorizon.tasks.datasets.messages.parts import (
    CALL_ID,
    Part,
    ToolCall,
    ToolResult,
    holds_results,
    is_part,
    read_call,
    read_output,
    read_parts,
)

TIME_FIELDS = (
    *("time", "timestamp", "ts", "datetime", "createdat", "created", "createtime", "createdtime"),
    *("creationtime", "sentat", "timestampms", "date"),
)
_USER_FIELDS = ("userid", "user", "senderid", "authorid", "fromid")
_NAME_FIELDS = ("name", "username", "displayname", "realname", "sendername", "authorname")
_ID_FIELDS = ("id", "messageid", "uuid")
_SPEAKER_FIELDS = ("role", "from", "speaker", "sender", "author")
_CONTENT_FIELDS = ("content", "parts", "text", "value", "message", "body", "utterance")
_CALL_FIELDS = ("toolcalls", "functioncall", "invalidtoolcalls")
ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(
        ("assistant", "ai", "gpt", "chatgpt", "model", "bot", "chatbot", "functioncall"), "assistant"
    ),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "functionresponse", "toolresult"), "tool"),
}


@dataclass(slots=True)
class LoggedMessage:
    """A message as its log has it. One that holds tool results gives an entry for each, too."""

    role: str
    text: str
    calls: tuple[Call, ...] = ()
    tool: str | None = None
    time: object = None  # as written
    user: str | None = None
    name: str | None = None  # the speaker's
    id: str | None = None
    number: int = 0  # of its message in the log
    mark: Any = None  # the value of the format's own field, such as `has_answer`


def read_entries(given: Any, mark: str, tools: dict[str, str], repairs: Repairs) -> list[LoggedMessage]:
    """Reads a message. `tools` holds the tool of each call so far, by its id, and gains this message's."""
    require(isinstance(given, dict), "it should be an object with a role and content")
    role, content = given.get("role"), given.get("content")
    is_plain = isinstance(content, str) and not _may_open_with_reasoning(content)
    if role in ("user", "assistant") and is_plain and len(given) == 2 + (mark in given):
        return [LoggedMessage(role, str(content), mark=given.get(mark))]  # LongMemEval M has millions

    fields = _unwrap(LooseObject(given), repairs)
    time, marked = _take_time(fields), fields.take(fold(mark))
    identifier = fields.get(*_ID_FIELDS)
    if fields.get(*_SPEAKER_FIELDS) or not is_part(fold(str(fields.get("type")))):
        fields.take(*_ID_FIELDS)
        written, name, user = _take_speaker(fields, repairs)
        role, parts = ROLES.get(fold(written), written), _take_parts(fields, written, name, repairs)
        count_unread(fields.rest, "messages", repairs)
    else:  # an item of the Responses API
        role, name, user = "assistant", None, fields.take_text(*_USER_FIELDS)
        parts = list(read_parts(fields.rest, repairs))
    entries = list(_group(role, name, parts, tools))
    for entry in entries:
        entry.time, entry.user, entry.mark = time, user, marked
        entry.id = None if identifier is None else clean_name(str(identifier))
    return entries


def _may_open_with_reasoning(part: Part) -> bool:
    """A marker later in a logged reply may be quoted, and stripping it would lose the text before it."""
    return isinstance(part, str) and part.lstrip().startswith(("<", "["))


def _unwrap(fields: LooseObject, repairs: Repairs) -> LooseObject:
    """Returns the message inside a chat completion, a Gemini candidate or one of LangChain's envelopes."""
    if fields.take("lc") and isinstance(path := fields.take("id"), list):
        fields.take("type")
        fields.absorb(LooseObject({"type": path[-1]}))
    if isinstance(choices := fields.get("choices", "candidates"), list) and isinstance(choices[0], dict):
        repairs["replies after the first of several choices, left out"] += len(choices) - 1
        fields.take("choices", "candidates")
        fields.absorb(LooseObject(choices[0]))
    for name in ("message", "data", "kwargs", "content"):
        if isinstance(given := fields.get(name), dict):
            inner = LooseObject(given)
            if inner.get("role") or (name != "content" and inner.names.intersection(_CONTENT_FIELDS)):
                fields.take(name)
                fields = fields.inside(given)
    for name in ("additionalkwargs", "metadata"):
        if isinstance(given := fields.get(name), dict):
            fields.take(name)
            inner = LooseObject(given)
            if fields.get(*_CALL_FIELDS):  # LangChain keeps the provider's form of the same calls here
                inner.take(*_CALL_FIELDS)
            for group in (TIME_FIELDS, _USER_FIELDS, _CALL_FIELDS, ("refusal",)):
                if fields.get(*group) is None and (value := inner.take(*group)) is not None:
                    fields.absorb(LooseObject({group[0]: value}))
            count_unread({f"{name}.{key}": value for key, value in inner.rest.items()}, "messages", repairs)
    return fields


def _take_time(fields: LooseObject) -> object:
    day, clock = fields.get("date"), fields.get("time")
    if isinstance(day, str) and isinstance(clock, str) and re.match(r"\d\d?[:.]\d\d(?![./]\d{4})", clock):
        return f"{fields.take('date')} {fields.take('time')}"
    return fields.take(*TIME_FIELDS)


def _take_speaker(fields: LooseObject, repairs: Repairs) -> tuple[str, str | None, str | None]:
    """Returns the role as it is written, the speaker's name, and the user's id."""
    roles, name, user = [], fields.take_text(*_NAME_FIELDS), fields.take_text(*_USER_FIELDS)
    for key in (*_SPEAKER_FIELDS, "user", "userprofile"):
        if isinstance(fields.get(key), dict):
            person = LooseObject(fields.take(key))
            roles.append(person.take_text("role"))
            own_name, own_id = person.take_text(*_NAME_FIELDS), person.take_text("id", *_USER_FIELDS)
            name, user = name or own_name, user or own_id
            count_unread(
                {f"{key}.{field}": value for field, value in person.rest.items()}, "messages", repairs
            )
        else:
            roles.append(fields.take_text(key))
    if (kind := fold(str(fields.get("type"))).removesuffix("chunk").removesuffix("message")) in ROLES:
        roles.append(kind)
    if kind in ("", "chat", "text", *ROLES):
        fields.take("type")
    if fields.take("botid") is not None:  # Slack's
        roles.append("assistant")
    written = [role for role in roles if role]
    role = next((role for role in written if fold(role) in ROLES), next(iter(written), None))
    if role is None and not (name or user):
        raise InputError("role: it is missing; add it")
    name = name or next((other for other in written if other != role and fold(other) not in ROLES), None)
    return role or "user", name, user


def _take_parts(fields: LooseObject, role: str, name: str | None, repairs: Repairs) -> list[Part]:
    content = fields.take(*_CONTENT_FIELDS)
    if fold(role) == "functioncall" and isinstance(content, str):  # ShareGPT's call is JSON in the text
        with suppress(ValueError, RecursionError):
            return [read_call(json.loads(content), repairs)]
    if ROLES.get(fold(role)) == "tool" and not holds_results(content):
        tool = name or fields.take_text("toolname")
        failed = "Error: " if fields.take("status") == "error" else ""
        return [ToolResult(failed + read_output(content, repairs), tool, fields.take_text(*CALL_ID))]

    parts = [*read_parts(content, repairs), *read_parts(fields.take("refusal"), repairs)]
    if fields.get("text") in parts:
        fields.take("text")
    if ROLES.get(fold(role)) == "assistant":
        spoken = [strip_reasoning(str(part)) if _may_open_with_reasoning(part) else part for part in parts]
        repairs["pieces of a model's reasoning, left out"] += spoken != parts
        parts = spoken
    for key, medium in (("audio", "audio"), ("images", "image"), ("attachments", "file"), ("files", "file")):
        for item in as_list(fields.take(key)):
            parts += read_parts({medium: item}, repairs)
    seen = list(parts)  # LangChain repeats in `tool_calls` those among Anthropic's blocks
    for key in _CALL_FIELDS:
        calls = (read_call(call, repairs) for call in as_list(fields.take(key)))
        parts += [call for call in calls if call not in seen]
    if fields.take("reasoningcontent", "reasoning", "thinking") is not None:
        repairs["pieces of a model's reasoning, left out"] += 1
    if not parts and content is None:
        require(fields.names.intersection(_CONTENT_FIELDS), "content: it is missing; add it")
        repairs["messages without content, kept empty"] += 1
    return parts or [""]


def _group(role: str, name: str | None, parts: list[Part], tools: dict[str, str]) -> Iterator[LoggedMessage]:
    """Yields an entry for each tool result, and one for each run of text and calls between them."""
    for are_results, run in groupby(parts, lambda part: isinstance(part, ToolResult)):
        texts, calls = [], []
        for part in run:
            if isinstance(part, ToolResult):
                yield LoggedMessage("tool", part.text, tool=part.tool or tools.get(part.call_id or ""))
            elif isinstance(part, ToolCall):
                calls.append(part.call)
                tools.update({part.id: part.call.name} if part.id else {})
            elif part:
                texts.append(part)
        if not are_results:
            text = " ".join(filter(None, ["\n".join(texts), *(call.text for call in calls)]))
            yield LoggedMessage(role, text, tuple(calls), name=name)
