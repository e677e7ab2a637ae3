"""Finds a server's error in a response, and tells its cause. Statuses alone do not: servers differ."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property, reduce
from typing import Any, Literal, TypeAlias

from memhorizon.backends.models.endpoint.body import first_object, json_object
from memhorizon.backends.models.endpoint.usage import as_object
from memhorizon.core.suite.endpoint import MIN_SECRET_LENGTH

Cause: TypeAlias = Literal["key", "quota", "filter", "too_long", "unparsed", "rate", "transient", "request"]

# The status that a named code stands for, where an error came with status 200.
_NAMED_CODES = {
    r"rate.?limit|quota|resource.exhausted|too.many.requests|throttl": 429,
    r"authenticat|invalid.api.key|unauthorized": 401,
    r"permission|forbidden": 403,
    r"not.?found": 404,
    r"invalid|bad.?request|validation|unsupported": 400,
}
_FILTER = (
    r"content[ _-]?(filter|policy|management|moderation)|invalid_prompt|(was|been|is) flagged|moderation"
    r"|usage polic|guardrail|data_?inspection_?failed|content exists risk|prohibited_content"
    r"|(safety|security) (system|filter|setting|polic|reason)|inappropriate content|ResponsibleAIPolicy"
)
_TOO_LONG = (
    r"context[ _]?(length|size|window|limit)|(prompt|input|message)s? (is |was |are )?too (long|large)"
    r"|too many (input )?tokens|maximum (prompt|model|input|allowed|sequence) length|max_model_len"
    r"|input token count|reduce the length|token limit|range of input length|`inputs`.{0,40} must"
    r"|tokens exceed"
)
_NO_CREDIT = r"insufficient[ _](quota|credit|balance|funds)|credit balance|billing_hard_limit|budget_exceeded"
_DELAY = re.compile(
    r"(?:retry_?delay\W+|(?:retry|try again) (?:in|after) )((?:\d+(?:\.\d+)? ?(?:ms|[hms])[a-z]* ?)+)", re.I
)
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
# A gateway may quote its own key for the provider, which we do not know.
_SECRET = re.compile(
    r"\b(?:sk-|gsk_|hf_|xai-|AIza)[\w.*-]{6,}|(?<=Bearer )[\w.*+/=-]{8,}|(?<=://)[^/\s]+(?=@)"
    r"|(?<=key=)[\w.%-]+|[\w-]*\*{3,}[\w-]+"
)


@dataclass(frozen=True)
class ServerError:
    status: int | None  # None for an error that came with status 200 and names no other
    message: str
    fields: dict[str, Any]  # the error's own object
    delay: float | None = None  # the seconds that the server asks us to wait
    by_our_load: bool = False  # the cause may be the concurrency that we chose

    def __str__(self) -> str:
        code = self.fields.get("code")
        named = (
            f" ({code})" if isinstance(code, str) and not code.isdigit() and code not in self.message else ""
        )
        return f"{f'HTTP {self.status}' if self.status else 'the server reported'}: {self.message}{named}"

    def says(self, pattern: str) -> bool:
        """Searches the message and the codes, but not the other fields, which may quote the prompt."""
        codes = (str(self.fields.get(name) or "") for name in ("code", "type", "param", "error_type"))
        return bool(re.search(pattern, " ".join([self.message, *codes]), re.I))

    @cached_property
    def cause(self) -> Cause:
        status = self.status or 500
        if status == 401 or self.says(r"api.key.(not valid|invalid|expired)|(incorrect|invalid) api key"):
            return "key"
        # Gemini words a limit by the minute as it does a spent quota, so only the quota's id tells.
        daily = re.search(r"quotaId\W+\w*PerDay", json.dumps(self.fields))
        if daily or self.says(_NO_CREDIT) or (status == 402 and self.delay is None):
            return "quota"
        if status == 413 or self.says("request too large"):  # also over a whole minute's tokens
            return "too_long"
        if status in (402, 429):
            return "rate"
        marks = as_object(self.fields.get("metadata"))  # OpenRouter's
        if "flagged_input" in marks or re.search(f"{_FILTER}|refusal", str(marks.get("error_type"))):
            return "filter"
        if self.says(_FILTER) and not self.says("unavailable|timed? ?out"):
            return "filter"
        # llama.cpp says the second when requests that share its cache fill it, and one alone may fit.
        if self.says(_TOO_LONG) and not self.says("context size has been exceeded"):
            return "too_long"
        if self.says(r"tool_use_failed|json_validate_failed|(parse|parsing) (tool call|input at pos)"):
            return "unparsed"  # the model wrote something that the server could not parse
        if status == 403:
            return "key"
        return "transient" if status in (408, 409, 424, 425, 498) or status >= 500 else "request"


def find_error(
    status: int, body: dict[str, Any], text: str = "", headers: Mapping[str, str] | None = None
) -> ServerError | None:
    """Returns the error in a response, which gateways also send with status 200, or in a choice."""
    given = body.get("error") or body.get("errors") or first_object(body.get("choices")).get("error")
    if not given and as_object(body.get("base_resp")).get("status_code"):  # MiniMax
        given = body["base_resp"]
    if (
        not given
        and _message(body)
        and (status >= 300 or not any(map(body.get, ("choices", "data", "usage"))))
    ):
        given = body
    if not given and status < 300:
        return None
    fields = first_object(given) or (body | {"message": given} if given else body)
    message = _message(fields) or (json.dumps(given) if given else text) or "no reason was given"
    raw = as_object(fields.get("metadata")).get("raw")  # OpenRouter's provider's own error
    if isinstance(raw, str) and raw:
        inner = json_object(raw)
        message += f": {_message(first_object(inner.get('error')) or inner) or raw}"
    delay = _header_delay(headers or {})
    return ServerError(
        status if status >= 300 else _status_of(fields, message),
        " ".join(message.split()),
        fields,
        _body_delay(json.dumps(fields) + message) if delay is None else delay,
    )


def hide_key(error: str, key: str) -> str:
    """Removes an API key from an error, also where the server quotes only a part of it."""
    if len(key) < MIN_SECRET_LENGTH:
        return re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", error) if key else error
    pieces = {key[start : start + MIN_SECRET_LENGTH] for start in range(len(key) - MIN_SECRET_LENGTH + 1)}
    masked = rf"[*.…]{{2}}{re.escape(key[-4:])}|{re.escape(key[:4])}[\w-]{{0,4}}[*.…]{{2}}"
    quoted = re.compile("|".join([*map(re.escape, pieces), masked]))
    whole = error.replace(key, "[key]")
    return re.sub(r"[\w*.…+/=-]+", lambda word: "[key]" if quoted.search(word[0]) else word[0], whole)


def hide_secrets(error: str, *keys: str) -> str:
    return _SECRET.sub("[key]", reduce(hide_key, keys, error))


def _message(fields: dict[str, Any]) -> str:
    given = next(filter(None, map(fields.get, ("message", "detail", "msg", "status_msg"))), "")
    if isinstance(given, dict):
        return _message(as_object(given.get("error")) or given) or json.dumps(given)
    if isinstance(given, list):  # pydantic's errors, each with the field that it is about
        return "; ".join(f"{each.get('loc', '')} {_message(each)}" for each in map(as_object, given))
    return str(given).strip()


def _status_of(fields: dict[str, Any], message: str) -> int | None:
    codes = [str(fields.get(name) or "") for name in ("code", "status", "status_code", "type", "error_type")]
    if number := next((code for code in codes if re.fullmatch(r"[45]\d\d", code)), None):
        return int(number)
    named = (status for pattern, status in _NAMED_CODES.items() if re.search(pattern, " ".join(codes), re.I))
    return next(named, 429 if re.search(r"rate.?limit|too many requests|quota", message, re.I) else None)


def _header_delay(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _body_delay(text: str) -> float | None:
    """Returns the longest of the delays such as `"retryDelay": "38s"` and "try again in 1m2.5s"."""
    delays = [
        sum(float(count) * _SECONDS[unit] for count, unit in re.findall(r"([\d.]+) ?(ms|mil|[hms])", found))
        for found in map(str.lower, _DELAY.findall(text))
    ]
    return max(delays, default=0) or None  # Gemini can say "0s" while its limit still holds
