"""Says what a writer would be sent. Neither a dry run nor a pilot sends it anything."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from memhorizon.backends.models.files import load_tokenizer
from memhorizon.core.run.job import Job
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.benchmarks.logs.written import WrittenShard
from memhorizon.tasks.runner.writing import writer_requests


def describe_writing(jobs: Sequence[Job]) -> Iterator[str]:
    tokens: dict[Endpoint, dict[str, int]] = defaultdict(dict)  # of each distinct request
    for job in {job.info.data: job for job in jobs}.values():
        if isinstance(shard := job.shard, WrittenShard):
            for request in writer_requests(shard, load_tokenizer(job.files)):
                tokens[shard.writer][repr(request.messages)] = request.tokens
    for writer, requests in tokens.items():
        read, written = sum(requests.values()), len(requests) * writer.max_tokens
        cost = "" if writer.input_price is None else f", which costs up to {writer.cost(read, written):.4g}"
        yield (
            f"The writer {writer.name} would get {len(requests):,} messages of the logs. It reads {read:,} "
            f"tokens and, without reasoning, writes at most {written:,}{cost}."
        )
    if tokens and any(job.billed_model for job in jobs):
        yield "! The other endpoints' figures leave out the writer's questions, which do not exist yet."
