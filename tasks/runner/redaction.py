"""Takes a shard's text out of a job's result and errors, on the worker, before anything can store them."""

import hashlib
import hmac
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from memhorizon.core.benchmark import Shard
from memhorizon.core.run.job import JobResult
from memhorizon.core.sample import Sample
from memhorizon.tasks.runner.memory_log import without_text

_REASON = "not stored, since store_text is false"
_HTTP_STATUS = re.compile(r"\bHTTP [45]\d\d\b")


class RedactedError(Exception):
    """An error whose message is known not to quote the text."""


def redact_result(result: JobResult, shard: Shard) -> JobResult:
    # Every system of the shard has this key, and nobody who lacks its text.
    key = hashlib.sha256(repr(shard).encode(errors="replace")).digest()
    samples = [_redact_sample(sample, partial(_placeholder, key)) for sample in result.samples]
    return replace(result, samples=samples, memory_log=without_text(result.memory_log, _REASON))


def redact_error(error: BaseException) -> RedactedError:
    """Returns an error with the same type name and stack, and without the message, notes or causes."""
    is_safe = isinstance(error, RedactedError)
    message = str(error) if is_safe else f"{type(error).__name__}: {redact_detail(str(error))}"
    return RedactedError(message).with_traceback(error.__traceback__)


def redact_detail(detail: str) -> str:
    """A server may quote a prompt in its error, so only the HTTP status stays."""
    status = _HTTP_STATUS.search(detail)
    return f"{f'{status[0]}; ' if status else ''}the message is {_REASON}"


def _redact_sample(sample: Sample, hide: Callable[[str | None], str | None]) -> Sample:
    is_planted = sample.twin is not None  # so its question and options are no part of the text
    is_option = is_planted and sample.answer in (sample.options or ())
    sample = replace(
        sample,
        evidence=hide(sample.evidence),
        notes=hide(sample.notes),
        window_held=hide(sample.window_held),
        remembered=hide(sample.remembered),
        answer=sample.answer if is_option else hide(sample.answer),
        detail=sample.detail if sample.status == "capped" else sample.detail and redact_detail(sample.detail),
    )
    if is_planted:
        return sample
    options = sample.options and tuple(hide(option) or "" for option in sample.options)
    return replace(sample, question=hide(sample.question), expected=hide(sample.expected), options=options)


def _placeholder(key: bytes, text: str | None) -> str | None:
    """The hash shows whether two systems did the same. Without a key, a dictionary would give away a name."""
    return text and f"[not stored #{hmac.digest(key, text.encode(errors='replace'), 'sha256').hex()[:4]}]"
