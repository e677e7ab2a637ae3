"""The order in which jobs are submitted."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence

from memhorizon.core.run.bundle import JobBundle
from memhorizon.core.run.job import Job
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.planning.bundling import bundle_jobs


def job_queues(
    jobs: Sequence[Job], workers: int, wants_gpu: Callable[[Job], bool]
) -> list[deque[Job | JobBundle]]:
    """Returns a queue for each endpoint, then for each local model, so that a worker loads a model once."""
    groups: dict[object, list[Job]] = defaultdict(list)
    for job in _longest_first(jobs):
        local = tuple(model for model in job.models if not isinstance(model, Endpoint))
        endpoint = job.busiest_endpoint
        groups[local or (endpoint and endpoint.account)].append(job)
    ordered = sorted(groups.values(), key=lambda group: not isinstance(group[0].model, Endpoint))
    return [deque(bundle_jobs(group, workers, on_gpu=wants_gpu(group[0]))) for group in ordered]


def _longest_first(jobs: Sequence[Job]) -> Iterator[Job]:
    """Sorts jobs by size. Those on one long file stay together and in order, so that it is read once."""
    groups: dict[object, list[Job]] = defaultdict(list)
    for index, job in enumerate(jobs):
        info = job.info
        groups[(info.model, info.benchmark, info.variant) if job.shard.in_order else index].append(job)
    for group in sorted(groups.values(), key=lambda group: -max(job.model_tokens for job in group)):
        yield from sorted(group, key=lambda job: (job.info.shard, -job.model_tokens))
