"""Reads a reply's token counts, which servers report under several names."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

_CACHED = ("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cache_read_input_tokens")
_MAX_COUNT = 10**9  # a larger one is an overflow, such as an unsigned -1


@dataclass(frozen=True)
class Usage:
    """None is a count that the server did not give."""

    input: int | None = None
    output: int | None = None  # with the reasoning
    cached: int | None = None  # a part of `input`
    reasoning: int = 0
    reasoning_apart: bool = False  # it was left out of completion_tokens, so max_tokens may not bound it


@dataclass(frozen=True)
class Bill:
    """What one request used, with its retries and diagnostics. Each job that makes it is charged that."""

    counts: Counter[str] = field(default_factory=Counter)  # by the name of a meter's field
    tallies: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)


def read_usage(body: dict[str, Any]) -> Usage:
    """Returns the usage of a completion, or of a chunk of one."""
    usage = as_object(body.get("usage")) or as_object(as_object(body.get("x_groq")).get("usage"))
    prompt, cached = _count(usage, "prompt_tokens"), _count(usage.get("prompt_tokens_details"), *_CACHED)
    cached = cached or _count(usage, *_CACHED) or _count(body.get("timings"), "cache_n") or cached
    if prompt is None and (prompt := _count(usage, "input_tokens")) is not None:
        # Anthropic's names, under which the cache's tokens are not among the input's.
        for name in ("cache_read_input_tokens", "cache_creation_input_tokens"):
            prompt += _count(usage, name) or 0
    elif prompt is not None and cached and cached > prompt:
        prompt += cached

    completion, total = _count(usage, "completion_tokens", "output_tokens"), _count(usage, "total_tokens")
    reasoning = _count(usage.get("completion_tokens_details"), "reasoning_tokens")
    reasoning = reasoning or _count(usage, "reasoning_tokens") or 0
    output = completion
    if reasoning > (completion or 0):
        output = reasoning + (completion or 0)
    if total and prompt:  # Gemini and Grok bill reasoning that only the total includes
        output = max(output or 0, total - prompt)
    elif total and output is not None and total > output:
        prompt = total - output
    if not prompt:  # no prompt is empty, so zeros stand for counts that the server does not keep
        return Usage(output=output or None, reasoning=reasoning)
    apart = 0 if output is None or completion is None else output - completion
    return Usage(prompt, output, cached, max(reasoning, apart), apart > 0)


def as_object(value: object) -> dict[str, Any]:
    """Returns a JSON object as it is, and an empty one for any other value."""
    return value if isinstance(value, dict) else {}


def _count(counts: object, *names: str) -> int | None:
    for name in names:
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            if 0 <= (count := int(as_object(counts)[name])) < _MAX_COUNT:
                return count
    return None
