"""Turns a chat completion, in any server's shape, into an answer or the reason why there is none."""

import re
from dataclasses import dataclass, replace
from typing import Any

from memhorizon.backends.models.endpoint.body import content_parts, first_object
from memhorizon.backends.models.endpoint.text_calls import make_call
from memhorizon.backends.models.endpoint.usage import Usage, as_object
from memhorizon.core.sample import Status
from memhorizon.core.text.reasoning import ends_in_reasoning, strip_reasoning
from memhorizon.core.tools import Call

TIMED_OUT = "it timed out"
_AT_LIMIT = re.compile(r"length|max_?(\w+_)?tokens|limit|context_window")
_FILTERED = re.compile(r"filter|safety|recitation|blocklist|prohibited|spii|refusal|guardrail|sensitive")
_ABORTED = re.compile(r"abort|cancel|unloaded")
_BROKEN = re.compile(r"error|insufficient_system_resource|timeout")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_EMPTY_THOUGHT = 32  # characters, as in the "<think></think>" of a model whose thinking is off
_BYTES_PER_TOKEN = 3  # fewer than usual, so that an estimated cost errs upwards


@dataclass(frozen=True)
class Reply:
    """The server's answer, or a failure. With a `status`, there is nothing to score."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    status: Status | None = None
    detail: str | None = None
    seconds: float | None = None  # of the attempt that succeeded
    load: int | None = None  # the requests in flight when that was sent, with itself
    probabilities: tuple[float, ...] = ()  # of the request's options
    tokens: int = 0  # generated, with the reasoning
    prompt_tokens: int | None = None  # as the server reports
    from_ollama: bool = False
    from_llama_cpp: bool = False
    reasoned: bool = False
    limit: int | None = None  # on its tokens, as the request was last sent
    at_limit: bool = False  # it ended because it reached its limit
    needs_context: bool = False  # the server's context was too short, which the user may mend
    transient: bool = False  # it failed in a way that a retry may cure

    @property
    def cut(self) -> bool:
        """Whether `text` is only the start of a reply that reached its limit."""
        return self.status == "truncated" and bool(self.text)


def is_completion(body: dict[str, Any]) -> bool:
    return bool(first_object(body.get("choices")).keys() & {"message", "delta", "text", "finish_reason"})


def parse_reply(body: dict[str, Any], usage: Usage, limit: int) -> Reply:
    choice = first_object(body.get("choices"))
    message = as_object(choice.get("message") or choice.get("delta")) or {"content": choice.get("text")}
    parts, finish = content_parts(message.get("content")), _finish_reason(choice)
    thoughts = [part for part in parts if _is_thought(part)]
    content = _text([part for part in parts if not _is_thought(part) and part.get("type") != "refusal"])
    thinking = _text(thoughts) + max((_text(message.get(name)) for name in _REASONING_FIELDS), key=len)
    refusal = _text(message.get("refusal")) or _text([p for p in parts if p.get("type") == "refusal"])
    text, calls, unclosed = strip_reasoning(content), _calls(message, parts), ends_in_reasoning(content)

    at_limit = bool(_AT_LIMIT.search(finish)) or ((usage.output or 0) >= limit and (unclosed or not finish))
    written = content + thinking + refusal + "".join(call.text for call in calls)
    estimate = limit if at_limit else -(-len(written.encode()) // _BYTES_PER_TOKEN)
    in_content = unclosed or len(content) - len(text) > _EMPTY_THOUGHT
    reply = Reply(
        tokens=usage.output or estimate,
        prompt_tokens=usage.input,
        from_ollama=body.get("system_fingerprint") == "fp_ollama",
        from_llama_cpp="predicted_n" in as_object(body.get("timings")),
        reasoned=bool(usage.reasoning or thinking.strip() or in_content),
        at_limit=at_limit,
    )
    broken = bool(_BROKEN.search(finish)) and "malformed" not in finish  # a malformed call is the model's
    if broken or _ABORTED.search(finish):
        detail = f'the server ended its reply with "{finish}"'
        return replace(reply, status="failed", detail=detail, transient=broken)
    if refusal or _FILTERED.search(finish):
        return replace(reply, status="refused", detail=refusal or f"content filter ({finish})")
    if at_limit:
        reply = replace(
            reply, text=text, calls=calls, status="truncated", detail=f"it reached max_tokens: {text}"
        )
        if reply.from_llama_cpp and usage.output is not None and usage.output < limit:
            detail = f"the server's context was full after {usage.output:,} tokens; raise its length"
            return replace(reply, detail=detail, at_limit=False, needs_context=True)
        return reply if text.strip() or calls else without_answer(reply)
    if calls:
        return replace(reply, text=text, calls=calls)
    if unclosed:
        return replace(reply, text=text, status="truncated", detail="it stopped inside its reasoning")
    if not text.strip():
        detail = "the reply held only reasoning" if reply.reasoned else "the reply was empty"
        return replace(
            reply, status="unclear", detail=detail if finish in ("", "stop") else f"{detail} ({finish})"
        )
    return replace(reply, text=text)


def without_answer(reply: Reply) -> Reply:
    """Returns a reply that reached its limit while it was still reasoning."""
    advice = "raise reasoning_tokens, or turn reasoning off in extra_body"
    return replace(reply, text="", detail=f"it reasoned for all of its {reply.tokens:,} tokens; {advice}")


def _finish_reason(choice: dict[str, Any]) -> str:
    """OpenRouter gives the provider's own reason beside the usual one, which may say less."""
    given = (choice.get(name) for name in ("finish_reason", "native_finish_reason", "finishReason"))
    return " ".join(dict.fromkeys(str(each).lower() for each in given if each))


def _is_thought(part: dict[str, Any]) -> bool:
    return bool(part.get("thought") or re.search("thinking|reasoning", str(part.get("type"))))


def _text(content: object) -> str:
    """Joins the text of parts, which may hold parts. Lone surrogates go, since nothing can store them."""
    texts = []
    for part in content_parts(content):
        inner = next(filter(None, map(part.get, ("text", "thinking", "refusal", "summary", "value"))), "")
        texts.append(inner if isinstance(inner, str) else _text(inner))
    return "".join(texts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _calls(message: dict[str, Any], parts: list[dict[str, Any]]) -> tuple[Call, ...]:
    given = message.get("tool_calls") or message.get("function_call")
    entries = content_parts(given) if given else [part for part in parts if part.get("type") == "tool_use"]
    return tuple(dict.fromkeys(filter(None, map(make_call, entries))))
