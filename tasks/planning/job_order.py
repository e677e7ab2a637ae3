"""The order in which jobs are submitted."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from memhorizon.core.run.job import Job
from memhorizon.core.suite.endpoint import Endpoint


def job_queues(jobs: Sequence[Job]) -> list[deque[Job]]:
    """Returns a queue for each endpoint, then for each local model, so that a worker loads a model once."""
    queues: dict[object, deque[Job]] = defaultdict(deque)
    for job in _longest_first(jobs):
        local = tuple(model for model in job.models if not isinstance(model, Endpoint))
        endpoint = job.busiest_endpoint
        queues[local or (endpoint and endpoint.account)].append(job)
    return sorted(queues.values(), key=lambda queue: not isinstance(queue[0].model, Endpoint))


def _longest_first(jobs: Sequence[Job]) -> Iterator[Job]:
    """Sorts jobs by size. Those on one long file stay together and in order, so that it is read once."""
    groups: dict[object, list[Job]] = defaultdict(list)
    for index, job in enumerate(jobs):
        info = job.info
        groups[(info.model, info.benchmark, info.variant) if job.shard.in_order else index].append(job)
    for group in sorted(groups.values(), key=lambda group: -max(job.model_tokens for job in group)):
        yield from sorted(group, key=lambda job: (job.info.shard, -job.model_tokens))
