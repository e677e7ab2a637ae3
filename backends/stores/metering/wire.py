"""Answers OpenAI's requests for chat completions and embeddings from a store's services."""

import base64
import json
import time
import zlib
from contextlib import suppress
from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import BaseModel, Field, PositiveInt

from memhorizon.core.errors import InputError, require, require_known
from memhorizon.core.reader import Completion
from memhorizon.core.reply_format import ReplyFormat
from memhorizon.core.store import Services
from memhorizon.core.tools import Call, Tool

PARSE_FAILURES = "replies that were not the JSON or the tool call asked for"


class _Part(BaseModel):
    type: Literal["text"]
    text: str


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    arguments: str = "{}"


class _Entry(BaseModel):
    """A tool, a call to one, or the choice of one."""

    function: _Function


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Entry] | None = None

    def as_text(self) -> dict[str, str]:
        """Earlier calls and their results become text, which any model takes."""
        parts = [p.text for p in self.content] if isinstance(self.content, list) else [self.content or ""]
        if self.tool_calls:
            calls = (Call(each.function.name, each.function.arguments).text for each in self.tool_calls)
            parts.append(f'{{"tool_calls": [{", ".join(calls)}]}}')
        text = "\n".join(filter(None, parts))
        if self.role == "tool":
            return {"role": "user", "content": f"The tool returned: {text}"}
        return {"role": "system" if self.role == "developer" else self.role, "content": text}


class _Schema(BaseModel):
    definition: dict[str, Any] = Field(alias="schema")
    strict: bool | None = None


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _Schema | None = None


class ChatRequest(BaseModel):
    """Other fields are ignored: the suite chooses the model and how it samples."""

    messages: Annotated[list[_Message], Field(min_length=1)]
    model: str = ""
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    response_format: _ResponseFormat | None = None
    tools: list[_Entry] | None = None
    tool_choice: Literal["none", "auto", "required"] | _Entry | None = None
    parallel_tool_calls: bool | None = None
    stream: bool | None = None
    n: Literal[1] | None = None

    def answer(self, services: Services, reply_tokens: int) -> dict[str, Any]:
        messages = [message.as_text() for message in self.messages]
        limit = min(self.max_completion_tokens or self.max_tokens or reply_tokens, reply_tokens)
        as_json = self.response_format is not None and self.response_format.type != "text"
        if form := self._format():
            reply = services.respond(messages, limit, form)
        else:
            reply = services.reply(messages, limit, as_json=as_json)
        # A reply that was cut may have been inside a call.
        must_call = bool(form and form.tools and (form.must_call or reply.cut))
        if not _parses(reply, as_json=as_json, must_call=must_call):
            services.tally(PARSE_FAILURES, fault=True)
            services.log("parse failure", reply.text[:500])
        calls = reply.calls[:1] if self.parallel_tool_calls is False else reply.calls
        message: dict[str, Any] = {"role": "assistant", "content": reply.text or (None if calls else "")}
        if calls:
            message["tool_calls"] = [_call_json(index, call) for index, call in enumerate(calls)]
        finish = "length" if reply.cut else "tool_calls" if calls else "stop"
        read = sum(services.count(each["content"]) for each in messages)
        written = reply.tokens or services.count(reply.text + "".join(call.text for call in calls))
        return {
            "id": f"chatcmpl-{uuid4().hex}",
            "object": "chat.completion.chunk" if self.stream else "chat.completion",
            "created": int(time.time()),
            "model": self.model,
            "choices": [
                {"index": 0, "delta" if self.stream else "message": message, "finish_reason": finish}
            ],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }

    def _format(self) -> ReplyFormat | None:
        """With both tools and a schema, only the tools constrain the reply."""
        choice, functions = (
            self.tool_choice or "auto",
            {t.function.name: t.function for t in self.tools or ()},
        )
        if isinstance(choice, _Entry):
            require_known("tool", [choice.function.name], functions)
            functions = {choice.function.name: functions[choice.function.name]}
        if functions and choice != "none":
            tools = (
                Tool(name, each.description or "", _dumps(each.parameters or {"type": "object"}))
                for name, each in functions.items()
            )
            return ReplyFormat(tools=tuple(tools), must_call=choice != "auto")
        if self.response_format and self.response_format.type == "json_schema":
            given = self.response_format.json_schema
            if given is None:
                raise InputError("response_format has no json_schema")
            return ReplyFormat(_dumps(given.definition), strict=bool(given.strict))
        return None


class EmbeddingRequest(BaseModel):
    input: str | Annotated[list[str], Field(min_length=1)]  # no tokens, which would be another tokenizer's
    model: str = ""  # "query" and "document" add the embedding model's prompt for that side of a search
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None

    def answer(self, services: Services, model: str) -> dict[str, Any]:
        texts = [self.input] if isinstance(self.input, str) else self.input
        sides = {"query": services.embed_queries, "document": services.embed_documents}
        vectors = sides.get(self.model, services.embed)(model, texts).float()
        size = vectors.shape[1]
        require(self.dimensions in (None, size), f"{model} has {size} dimensions, not {self.dimensions}")
        if self.encoding_format == "base64":
            rows = [base64.b64encode(row.numpy().astype("<f4").tobytes()).decode() for row in vectors]
        else:
            rows = vectors.tolist()
        read = sum(map(services.count, texts))
        return {
            "object": "list",
            "data": [{"object": "embedding", "index": n, "embedding": row} for n, row in enumerate(rows)],
            "model": self.model,
            "usage": {"prompt_tokens": read, "total_tokens": read},
        }


def _parses(reply: Completion, *, as_json: bool, must_call: bool) -> bool:
    if reply.calls or must_call:
        return bool(reply.calls) and all(call.values is not None for call in reply.calls)
    with suppress(ValueError, RecursionError):
        json.loads(reply.text)
        return True
    return not as_json


def _call_json(index: int, call: Call) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {
        "index": index,
        "id": f"call_{index}_{_short_hash(call)}",
        "type": "function",
        "function": function,
    }


def _short_hash(call: Call) -> str:
    """A product may quote a call's id in a later prompt, which must be the same in every run."""
    return f"{zlib.crc32(call.text.encode(errors='replace')):08x}"


def _dumps(schema: dict[str, Any]) -> str:
    return json.dumps(schema, ensure_ascii=False)
