"""The sizes of the rounds. Each has about a third of the facts before it, so that few are asked in vain."""

from functools import cache

FACTS_PER_STEP = 24


@cache
def steps_in(round_number: int) -> int:
    """Returns a round's size, in steps of `FACTS_PER_STEP`. The first round is 1."""
    return max(1, round(steps_before(round_number) / 3))


def steps_before(round_number: int) -> int:
    return sum(map(steps_in, range(1, round_number)))
