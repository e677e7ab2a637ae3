"""The driver's part in an official protocol: it asks the judge, and lists how each sample departs from it."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.endpoint.verbatim import text_as_sent
from memhorizon.core.benchmark import Shard
from memhorizon.core.run.job import Job
from memhorizon.core.sample import RETRYABLE, Sample, Status
from memhorizon.core.suite.endpoint import Endpoint

if TYPE_CHECKING:
    from memhorizon.tasks.scoring.judge.llm import LLMJudge

_CHARACTERS_PER_TOKEN = 4
# The fields of `extra_body` that route, tag or cache a request, or only make it repeatable.
_NEUTRAL_FIELDS = {"provider", "service_tier", "user", "metadata", "store", "seed"}
_NEUTRAL_FIELDS |= {"prompt_cache_key", "cache_prompt", "keep_alive"}


@dataclass(frozen=True)
class NoVerdict:
    status: Status
    detail: str


Chat: TypeAlias = list[dict[str, str]]
# Takes chats and the limit of a reply, or None for the judge's own, and returns the judge's replies.
AskJudge: TypeAlias = Callable[[Sequence[Chat], int | None], list[str | NoVerdict]]


class OfficialScoring(ABC):
    """What the driver needs of a protocol."""

    name: ClassVar[str]
    metric: ClassVar[str]  # the one that its authors report
    judges: ClassVar[tuple[str, ...]] = ()  # the names of its judge, if it has one
    temperature: ClassVar[float] = 0.0  # the reader's

    @property
    @abstractmethod
    def max_tokens(self) -> int | None:
        """The limit of a reply, or None if it has none."""

    def judge(self, samples: Sequence[Sample], ask: AskJudge) -> list[Sample]:
        """Returns these samples, which all have an answer, with the judge's scores.

        It is called only on a protocol that names `judges`, and only those override it.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class OfficiallyScoredShard(Shard):
    protocol: OfficialScoring
    deviations: tuple[str, ...]  # from the protocol, as far as they hold for every system
    max_tokens: int  # of a reply


def judge_officially(
    protocol: OfficialScoring, samples: Sequence[Sample], judge: "LLMJudge", *, regrade: bool
) -> list[Sample]:
    """Without `regrade`, the grades that the same judge gave before stand."""
    name, result = f"judge {judge.label}, {protocol.name}'s prompt", list(samples)
    due = {
        index: replace(sample, status="scored", detail=None, scorer=name, offline_correct=None, metrics=None)
        for index, sample in enumerate(samples)
        if sample.answer is not None and (regrade or sample.scorer != name or sample.correct is None)
    }
    graded = protocol.judge(list(due.values()), functools.partial(_ask, judge))
    for index, sample in zip(due, graded, strict=True):
        result[index] = sample
    return result


def without_verdict(sample: Sample, reason: NoVerdict) -> Sample:
    return replace(sample, correct=None, judge_reply=None, status=reason.status, detail=reason.detail)


def with_deviations(
    job: Job, shard: OfficiallyScoredShard, samples: Sequence[Sample], judge: Endpoint | None
) -> list[Sample]:
    """Returns the samples, each with all the ways in which it departs from the protocol."""
    protocol, context = shard.protocol, job.system.context.build()
    shared = (*shard.deviations, *_reader_deviations(protocol, job), *judge_deviations(protocol, judge))
    in_view = context.in_view(job.budget.window) if context.remembers else 0

    def own(sample: Sample) -> Iterator[str]:
        if context.keeps_slots:  # it may change keys that fit in the window, as quantization does
            yield "the system compresses the KV cache"
        elif in_view is not None and (sample.prompt_tokens or 0) > in_view:
            yield "the history was cut to the window" if in_view else "the reader saw no history"
        if sample.notes:
            yield "notes were added to the prompt"
        limit = sample.reply_limit or shard.max_tokens
        if protocol.max_tokens is None:
            if sample.reply_cut:
                yield "replies were cut at max_tokens, and the protocol has no limit"
        elif limit > shard.max_tokens:
            yield "max_tokens was raised by reasoning_tokens"
        elif limit < shard.max_tokens and sample.reply_cut:
            yield "replies were cut early, since the server refused max_tokens"

    return [
        replace(sample, deviations=(*shared, *own(sample)), official_metric=protocol.metric)
        for sample in samples
    ]


def judge_deviations(protocol: OfficialScoring, judge: Endpoint | None) -> Iterator[str]:
    if not protocol.judges:
        return
    if judge is None:
        yield f"the offline scorer stood in for {protocol.judges[0]}"
        return
    if re.sub(r"^(openai|azure)/", "", judge.name) not in protocol.judges:  # as routers name it
        yield f"the judge is {judge.name}, not {protocol.judges[0]}"
    yield from _request_deviations("judge", judge, 0)


def _reader_deviations(protocol: OfficialScoring, job: Job) -> Iterator[str]:
    if isinstance(job.model, Endpoint):
        yield from _request_deviations("reader", job.model, protocol.temperature)
    elif protocol.temperature:  # a local model decodes greedily
        yield f"the reader's temperature is not {protocol.temperature:g}"


def _request_deviations(role: str, endpoint: Endpoint, temperature: float) -> Iterator[str]:
    if endpoint.temperature != temperature:
        yield f"the {role}'s temperature is not {temperature:g}"
    if fields := sorted((endpoint.extra_body or {}).keys() - _NEUTRAL_FIELDS):
        yield f"the {role}'s extra_body sets {', '.join(fields)}"


def _ask(judge: "LLMJudge", chats: Sequence[Chat], max_tokens: int | None) -> list[str | NoVerdict]:
    sizes = (sum(len(message["content"]) for message in chat) // _CHARACTERS_PER_TOKEN for chat in chats)
    requests = [Request(chat, size, max_tokens=max_tokens) for chat, size in zip(chats, sizes, strict=True)]
    return [_read(reply) for reply in judge.send(requests)]


def _read(reply: Reply) -> str | NoVerdict:
    if (text := text_as_sent(reply)) is not None:
        return text
    status = reply.status if reply.status and reply.status in RETRYABLE else "unscored"
    return NoVerdict(status, f"the judge: {reply.detail}")
