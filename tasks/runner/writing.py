"""Has a shard's questions written and screened before its job is played. No system is charged for that."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from memhorizon.backends.contexts.none import NoHistory
from memhorizon.backends.models.embedder import Embedder
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.job_resources import JobResources
from memhorizon.core.budget import Budget
from memhorizon.core.engine import Tokenizer
from memhorizon.core.errors import ServiceError
from memhorizon.core.meter import Meter
from memhorizon.core.reader import Reader
from memhorizon.core.run.job import Job
from memhorizon.core.sample import RETRYABLE, Sample
from memhorizon.core.suite.options import Component
from memhorizon.core.suite.system import ORACLE, System
from memhorizon.tasks.benchmarks.logs.written import WrittenShard
from memhorizon.tasks.runner.redaction import RedactedError, redact_detail
from memhorizon.tasks.runner.runner import Runner

WRITER = "writer"  # its role, under which it has a spend cap of its own
KEPT, DROPPED = "model-written questions", "writer's replies dropped: {}"
NONE_KEPT = "shards in which no model-written question was kept (the jobs' tallies say why)"
_SCREENING_BUDGET = Budget(2**20)  # the same for every job, and the references keep no history


def payer_name(job: Job) -> str:
    """Names the work that all systems of a shard share, as the journal and the caps know it."""
    return f"questions {job.info.data}"


def writer_requests(shard: WrittenShard, tokenizer: Tokenizer) -> list[Request]:
    return [
        Request(messages, sum(len(tokenizer.encode(each["content"])) for each in messages), as_json=True)
        for messages in shard.prompts()
    ]


def with_questions(
    job: Job, shard: WrittenShard, reader: Reader, resources: JobResources, meter: Meter
) -> Job:
    """`reader` screens the questions. `meter` gets only the counts of those kept and dropped."""
    writer = MeteredEndpoint(shard.writer, Meter(), resources.send, payer_name(job), role=WRITER)
    with resources.turn.paused():
        replies = writer.send(writer_requests(shard, reader.tokenizer))
    _require_answered(replies, "the writer", shard)
    dropped: Counter[str] = Counter()
    texts = ["" if reply.status else reply.text for reply in replies]
    shard = shard.with_drafts(texts, reader.tokenizer, dropped)
    samples = {}
    for name in (ORACLE, "none"):
        # A worker has no catalog to look these names up in.
        system = System(name, Component("none", NoHistory, {}), oracle=name == ORACLE)
        runner = Runner(
            system, reader, Embedder({}), _SCREENING_BUDGET, Meter(), system_prompt=job.system_prompt
        )
        samples[name] = runner.play(shard.screening(reader.tokenizer))
        _require_answered(samples[name], "the reader, on the writer's questions", shard)
    shard = shard.screened(samples, dropped)
    meter.tally(KEPT, kept := sum(len(history.questions) for history in shard.histories), fault=False)
    if not kept:
        meter.tally(NONE_KEPT, 1, fault=True)
    for reason, count in (+dropped).items():
        meter.tally(DROPPED.format(reason), count, fault=False)
    return replace(job, shard=shard)


def _require_answered(results: Iterable[Reply | Sample], who: str, shard: WrittenShard) -> None:
    """A job that went on without a reply would have other questions than one that is run later."""
    if gap := next((each for each in results if each.status in RETRYABLE), None):
        detail = gap.detail or ""
        if not shard.hides_text:
            raise ServiceError(f"{who}: {detail}")
        raise RedactedError(f"{who}: {detail if gap.status == 'capped' else redact_detail(detail)}")
