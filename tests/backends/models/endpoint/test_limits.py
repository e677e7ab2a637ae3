"""The limits on concurrency and rate, against simulated servers on a simulated clock."""

import heapq
import random
from itertools import count

import pytest

from memhorizon.backends.models.endpoint.limits.concurrency import AdaptiveLimit
from memhorizon.backends.models.endpoint.limits.rate_limit import RateLimit


def simulate(
    slots, overflow, seed, *, varied=False, batching=0.0, requests=20_000, ceiling=128, later_slots=None
):
    """Returns the share of the best rate, the mean limit of the last half, and the refusals."""
    rng, limit, numbers = random.Random(seed), AdaptiveLimit(ceiling, 120), count()
    now, ends, free_at, limits, work, refused = 0.0, [], [0.0] * slots, [], 0.0, 0
    while len(limits) < requests:
        if later_slots and len(limits) == requests // 4:
            slots, free_at = later_slots, sorted(free_at)[:later_slots]
        burst, period = 0, limit.period
        while len(ends) + burst < limit.limit:
            load = len(ends) + burst + 1
            if overflow == "429" and len(ends) >= slots:
                burst += 1
                continue
            read, written = (
                (int(2 ** rng.uniform(7, 14)), int(2 ** rng.uniform(2, 8))) if varied else (300, 20)
            )
            alone = (0.1 + read / 20_000 + written / 50) * rng.uniform(0.9, 1.1)
            end = max(now, heapq.heappop(free_at)) + alone * (1 + batching * min(load, slots))
            heapq.heappush(free_at, end)
            heapq.heappush(ends, (end, next(numbers), period, load, end - now, read, written, alone))
        for left in reversed(range(burst)):
            limit.refused(len(ends) + left)
        refused += burst
        now, _, *reply, alone = heapq.heappop(ends)
        limit.answered(reply[0], reply[1], reply[2], reply[3], reply[4])
        limits.append(limit.limit)
        work += alone
    best = min(slots, ceiling)
    assert max(limits) <= ceiling
    return work * (1 + batching * best) / best / now, sum(limits[requests // 2 :]) / (requests / 2), refused


@pytest.mark.parametrize("seed", range(1000, 1003))
@pytest.mark.parametrize("varied", [False, True])
@pytest.mark.parametrize("overflow", ["queue", "429"])
@pytest.mark.parametrize("slots", [1, 4, 12, 48, 64, 1000])
def test_the_limit_keeps_a_server_busy_and_its_queue_short(slots, overflow, varied, seed):
    rate, limit, refused = simulate(slots, overflow, seed, varied=varied)
    assert rate > 0.85
    assert limit <= max(4, 2.1 * slots)
    assert refused < 400


@pytest.mark.parametrize("seed", range(1000, 1003))
def test_a_latency_that_rises_with_batching_does_not_stop_it_early(seed):
    assert simulate(64, "queue", seed, varied=True, batching=1 / 32)[0] > 0.85


@pytest.mark.parametrize("overflow", ["queue", "429"])
def test_the_limit_follows_a_server_that_others_begin_to_share(overflow):
    assert simulate(64, overflow, 1000, later_slots=8, requests=40_000)[1] <= 20


def test_the_limit_does_not_rise_where_replies_would_time_out():
    limit = AdaptiveLimit(128, timeout=120)
    for _ in range(1000):
        limit.answered(limit.period, limit.limit, 40, 100, 10)
    assert limit.settled <= 4


@pytest.mark.parametrize(("requests", "tokens"), [(90, None), (None, 50_000), (90, 50_000), (1, 10)])
def test_no_minute_holds_more_than_the_limits_and_most_of_them_is_used(requests, tokens):
    rng, limit, now, sent = random.Random(1000), RateLimit(requests, tokens), 0.0, []
    for _ in range(600):
        used = rng.randint(100, 2000)
        while delay := limit.delay(now, used + 1024):
            now += delay + 1e-9
        limit.correct(limit.add(now, used + 1024), used)
        sent.append((now, used))
    for start, _ in sent:
        minute = [used for time, used in sent if start <= time < start + 60]
        assert len(minute) == 1 or (len(minute) <= (requests or 1e9) and sum(minute) <= (tokens or 1e9))
    needed = max(600 / (requests or 1e9), min(600, sum(used for _, used in sent) / (tokens or 1e9)))
    assert now / 60 < 1.2 * needed


def test_after_a_limit_by_the_minute_the_concurrency_is_back_within_a_few_rounds():
    limit = AdaptiveLimit(64, timeout=120)

    def replies_until(level):
        number = 0
        while limit.settled < level and number < 1000:
            limit.answered(limit.period, limit.limit, 1, 100, 10)
            number += 1
        return number

    replies_until(64)
    for accepted in reversed(range(64)):
        limit.refused(accepted)
    assert limit.limit == 1 and replies_until(64) < 100


def test_short_replies_that_come_late_still_use_most_of_the_tokens_a_minute():
    limit, now, open_ = RateLimit(None, 600_000), 0.0, []
    for _ in range(10_000):
        while delay := limit.delay(now, 1300):
            now += min(delay, 0.1) + 1e-9
            while open_ and open_[0].time < now - 0.5:
                limit.correct(open_.pop(0), 210)
        open_.append(limit.add(now, 1300))
    assert now < 1.2 * 60 * 10_000 * 210 / 600_000
