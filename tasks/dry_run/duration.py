"""Estimates how long the endpoint jobs of a run take, from their samples.

Groups of jobs run largely one after another. Each takes as long as its slowest resource: a server, or the
workers' processors. The driver scores answers meanwhile. No run is shorter than its longest history.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from memhorizon.backends.models.endpoint.limits.concurrency import START
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.dry_run.groups import Group
from memhorizon.tasks.dry_run.sample import SampledRequest
from memhorizon.tasks.dry_run.usage import Usage

_FULL_LOAD = 0.75  # of the highest
_ROUNDS_PER_DOUBLING = 2  # of requests, while the concurrency is found
_LOAD_SECONDS = 1.0  # an answer that takes the offline scorer longer has loaded one of its models


class Counted(NamedTuple):
    """A sampled request that a run would send, and how many it stands for."""

    group: object
    request: SampledRequest
    times: float


def run_seconds(
    groups: Mapping[object, Group], counted: Sequence[Counted], levels: Mapping[Endpoint, int], workers: int
) -> float:
    """`levels` has each endpoint's concurrency."""
    by_server: dict[tuple[str, str], list[Counted]] = defaultdict(list)
    for each in counted:
        by_server[each.request.endpoint.account].append(each)
    waiting: dict[object, float] = defaultdict(float)
    ramp = 0.0
    for requests in by_server.values():
        endpoint = requests[0].request.endpoint
        for key, seconds in _server_seconds(requests, levels[endpoint]).items():
            waiting[key] = max(waiting[key], seconds)
        if not endpoint.concurrency:
            rounds = _ROUNDS_PER_DOUBLING * math.log2(max(1, levels[endpoint] / START))
            ramp = max(ramp, rounds * fmean(_latency(each) for each in requests))
    computing = {key: _computing_seconds(group) / workers for key, group in groups.items()}
    in_turn = sum(max(waiting[key], computing.get(key, 0)) for key in {*waiting, *computing})
    longest = max(map(_longest_history, groups.values()), default=0)
    # A greedy schedule takes between the larger of these two and their sum (Graham's bounds).
    running = max(in_turn, longest) + min(in_turn, longest) / 2
    return ramp + max(running, _scoring_seconds(list(groups.values())))


def _latency(each: Counted) -> float:
    return each.request.receipt.reply.seconds or 0


def _server_seconds(requests: Sequence[Counted], level: int) -> dict[object, float]:
    """Returns for each group how long one server takes over its requests, within that server's limits."""
    loads = [each.request.receipt.reply.load or 0 for each in requests]
    # A server is slower under its full load, which only some of the measured requests met.
    least = _FULL_LOAD * min(level, max(loads))
    loaded = [_latency(each) for each, load in zip(requests, loads, strict=True) if least <= load <= level]
    slowdown = fmean(loaded) / fmean(map(_latency, requests)) if any(loaded) else 1
    latencies: dict[object, float] = defaultdict(float)
    usage: dict[object, Usage] = defaultdict(Usage)
    for each in requests:
        latencies[each.group] += each.times * _latency(each)
        usage[each.group].add(each.request, each.times)
    endpoints = {each.request.endpoint for each in requests}
    per_minute = min(endpoint.requests_per_minute or math.inf for endpoint in endpoints)
    tokens_per_minute = min(endpoint.tokens_per_minute or math.inf for endpoint in endpoints)
    return {
        key: max(
            slowdown * latencies[key] / level,
            60 * used.requests / per_minute,
            60 * (used.read + used.written) / tokens_per_minute,
        )
        for key, used in usage.items()
    }


def _computing_seconds(group: Group) -> float:
    return group.scales()["store"] * sum(sample.computed for sample in group.samples)


def _longest_history(group: Group) -> float:
    scales = group.scales()
    stretch = max(1, scales["store"] / scales["question"])  # of a history that was shortened
    return max((stretch * each.waited / max(1, each.histories) for each in group.samples), default=0)


def _scoring_seconds(groups: Sequence[Group]) -> float:
    return sum(
        seconds * (1 if seconds > _LOAD_SECONDS else group.scales()["question"])
        for group in groups
        for sample in group.samples
        for seconds in sample.scored
    )
