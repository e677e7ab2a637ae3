"""A chat request, and the changes that make it acceptable to a server that refused it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from memhorizon.backends.models.endpoint.chat.messages import (
    SYSTEM_ROLES,
    Message,
    calls_as_text,
    merge_turns,
)
from memhorizon.backends.models.endpoint.errors import ServerError
from memhorizon.core.reply_format import ReplyFormat
from memhorizon.core.suite.endpoint import Endpoint

# The fields that a server may refuse, and that a request can do without.
Feature: TypeAlias = Literal[
    "max_tokens",
    "response_format",
    "json_object",
    "json_schema",
    "tools",
    "tool_choice",
    "system",
    "temperature",
    "logprobs",
    "top_logprobs",
]

MIN_LIMIT = 16  # OpenAI takes no less
_NOT_TAKEN = (
    r"(unsupported|not support|n't support|unknown|unrecognized|deprecated|not allowed|not permitted)"
)
_REFUSALS: dict[Feature, str] = {
    "max_tokens": rf"max_completion_tokens\W* instead|use \W?max_completion_tokens"
    rf"|{_NOT_TAKEN}[\w ]{{0,30}}\W{{1,3}}max_tokens|max_tokens\W+(\w+ ){{0,3}}{_NOT_TAKEN}",
    "json_schema": r"response_format|schema|structured output",
    "tool_choice": r"tool[ _]choice",
    "response_format": r"response_format|json[ _](object|mode)",
    "tools": rf"auto-tool-choice|tool-call-parser|tools param requires|support tool use"
    rf"|{_NOT_TAKEN}[\w ]{{0,30}}\W{{1,3}}(tools|tool call|function call)"
    rf"|\b(tools|tool (use|calling)|function calling)\W+(\w+ ){{0,3}}{_NOT_TAKEN}",
    "system": r"\broles?\b|must alternate|template|jinja"
    r"|(system|developer)\W{0,2}_?(message|prompt|instruction)"
    rf"|{_NOT_TAKEN}.{{0,20}}\bsystem|\bsystem\W+(\w+ ){{0,3}}{_NOT_TAKEN}",
    "temperature": r"\btemperature\b",
    "logprobs": r"log_?probs|log.probabilit",
}
_OPTIONAL: list[Feature] = ["max_tokens", "json_schema", "response_format", "tool_choice", "tools", "system"]
_TOP_LOGPROBS, _FEW_LOGPROBS = 20, 5  # the most that OpenAI and vLLM list, and that Fireworks does
_TOOL_FIELDS = ("tool_choice", "parallel_tool_calls")  # a request without tools is refused for them
_CONTEXT_SIZE = re.compile(r"(?:context (?:length|size|window|limit) (?:is|of) (?:only )?|<= )(\d+)")
_OPENING: Message = {"role": "user", "content": "[The conversation starts]"}
_TOOLS_AS_TEXT = (
    'To call a tool, reply with only a JSON object: {"name": its name, "arguments": an object}. The tools:'
)


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    tokens: int  # by our own count
    tools: list[dict[str, Any]] = field(default_factory=list)
    max_tokens: int | None = None  # in place of the endpoint's own
    aside: bool = False  # a diagnostic, whose tokens are metered apart
    as_json: bool = False
    options: tuple[str, ...] = ()  # of a choice, whose log-probabilities are asked for
    draw: str = ""  # sets apart equal requests to a model that samples, since each needs its own reply
    schema: str | None = None  # for the JSON
    strict: bool = False
    tool_choice: str | None = None  # in place of the endpoint's own


@dataclass
class Draft:
    """A request in the form in which it will next be sent."""

    request: Request
    spec: Endpoint
    limit: int  # on the reply's tokens
    refused: set[Feature]

    def body(self) -> dict[str, Any]:
        request, refused = self.request, self.refused
        messages = with_tools_as_text(request) if request.tools and "tools" in refused else request.messages
        if request.schema and refused & {"json_schema", "response_format"}:
            messages = ReplyFormat(request.schema).prompt(messages)
        optional = {
            "temperature": self.spec.temperature,
            "tools": request.tools or None,
            "response_format": self._response_format() if request.as_json else None,
        }
        if request.options and self.spec.logprobs and "logprobs" not in refused:
            listed = _FEW_LOGPROBS if "top_logprobs" in refused else _TOP_LOGPROBS
            logprobs = {"logprobs": True, "top_logprobs": listed}
        else:
            logprobs = {}
        body = {
            "model": self.spec.name,
            "messages": without_system_role(messages) if "system" in refused else messages,
            "max_completion_tokens" if "max_tokens" in refused else "max_tokens": self.limit,
        } | {name: value for name, value in optional.items() if value is not None and name not in refused}
        choice = {"tool_choice": self.spec.tool_choice} if self.spec.tool_choice else {}
        extra = choice | (self.spec.extra_body or {})
        if request.tool_choice:
            extra.pop("tool_choice", None)
        if request.tool_choice == "required" and "tool_choice" not in refused:  # "auto" is the default
            extra["tool_choice"] = "required"
        return body | logprobs | {k: v for k, v in extra.items() if "tools" in body or k not in _TOOL_FIELDS}

    def _response_format(self) -> dict[str, Any]:
        if (schema := self.request.schema) and "json_schema" not in self.refused:
            named = {"name": "reply", "schema": json.loads(schema), "strict": self.request.strict}
            return {"type": "json_schema", "json_schema": named}
        fallback = {"schema": {"type": "object"}} if "json_object" in self.refused else {}
        return {"type": "json_object"} | fallback

    def uses(self, feature: Feature) -> bool:
        if feature in self.refused:  # even if extra_body sends it, there is nothing more to change
            return False
        body = self.body()
        if feature == "json_schema":
            return feature in body.get("response_format", {})
        if feature == "tool_choice":  # the endpoint's own is the user's to change
            return feature in body and self.request.tool_choice is not None
        return may_upset_template(body["messages"]) if feature == "system" else feature in body

    def adapt(self, error: ServerError) -> bool:
        """Changes what the error objects to. Returns False if there is nothing to change."""
        if self._limit_is_too_high(error):
            self.limit = max(MIN_LIMIT, self.limit // 2)
            return True
        if error.cause in ("request", "key", "transient") and error.says(
            _REFUSALS["logprobs"]
        ):  # OpenAI: 403
            return (error.says("top_logprobs") and self.drop("top_logprobs")) or self.drop("logprobs")
        return any(refuses(error, feature) and self.drop(feature) for feature in _OPTIONAL)

    def drop(self, feature: Feature) -> bool:
        """Goes on without a feature. Returns False if the request did not use it."""
        if used := self.uses(feature):
            self.refused.add(feature)
        return used

    def _limit_is_too_high(self, error: ServerError) -> bool:
        """vLLM and others refuse a prompt that fits their context, if it would not with the longest reply."""
        if self.limit <= MIN_LIMIT:
            return False
        has_allowance = self.limit > (self.request.max_tokens or self.spec.max_tokens)
        if error.cause == "too_long":
            context = _CONTEXT_SIZE.search(error.message)
            may_fit = not context or self.request.tokens < 1.25 * int(context[1])  # tokenizers differ
            return may_fit and (has_allowance or error.says(rf"\b{self.limit}\b|max_\w*tokens"))
        too_high = r"max_\w*tokens.*(too (large|high)|less than|at most|<=| > |range|exceed|maximum)"
        return error.cause == "request" and error.says(too_high)


def refuses(error: ServerError, feature: Feature) -> bool:
    """A chat template's refusal comes as a 400, a 422 or a 500, depending on the server."""
    plain = error.cause == "request" or (error.cause == "transient" and error.status in (500, 501, None))
    return plain and error.says(_REFUSALS[feature])


def with_tools_as_text(request: Request) -> list[Message]:
    listed = [json.dumps(tool["function"], ensure_ascii=False) for tool in request.tools]
    rules = {"role": "system", "content": "\n".join([_TOOLS_AS_TEXT, *listed])}
    return merge_turns([rules, *calls_as_text(request.messages)])


def may_upset_template(messages: list[Message]) -> bool:
    """Some chat templates have no system role, or want the user to speak first."""
    return messages[0]["role"] == "assistant" or any(message["role"] in SYSTEM_ROLES for message in messages)


def without_system_role(messages: list[Message]) -> list[Message]:
    """Puts each system message at the start of the user's next, and has the user speak first."""
    opening = [_OPENING] if messages[0]["role"] == "assistant" else []
    return merge_turns(opening + [m | {"role": "user"} if m["role"] in SYSTEM_ROLES else m for m in messages])
