"""Chooses what to keep, compress or drop: a knapsack with constraints, filled by value per byte."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

COMPRESSED_VALUE = 0.9  # of the whole
_ROUNDS = 60


class Fate(IntEnum):
    DROP = 0
    COMPRESS = 1
    KEEP = 2


@dataclass(frozen=True, slots=True)
class Offer:
    value: float
    size: int
    short: int | None = None  # its size when compressed, if that is less
    hard: bool = False

    def size_as(self, fate: Fate) -> int:
        return (0, self.short or self.size, self.size)[fate]

    def value_as(self, fate: Fate) -> float:
        return self.value * (0, COMPRESSED_VALUE, 1)[fate]


@dataclass(frozen=True)
class Quota:
    members: Sequence[int]
    least: int  # of them are to be kept, whole or compressed

    def met(self, fates: Sequence[Fate]) -> bool:
        return sum(fates[index] != Fate.DROP for index in self.members) >= self.least


def feasible(offers: Sequence[Offer], quotas: Sequence[Quota], fates: Sequence[Fate]) -> bool:
    hard = (fate for offer, fate in zip(offers, fates, strict=True) if offer.hard)
    return all(fate == Fate.KEEP for fate in hard) and all(quota.met(fates) for quota in quotas)


def select(offers: Sequence[Offer], quotas: Sequence[Quota], room: int) -> list[Fate]:
    """Room is never exceeded. Hard offers come next, and quotas after them.

    Each quota has a Lagrange multiplier, which is added to its members' values and grows while it is unmet.
    """
    multipliers = [0.0] * len(quotas)
    step = max([1e-9, *(offer.value for offer in offers)]) / 100
    for _ in range(_ROUNDS):
        bonus = [0.0] * len(offers)
        for quota, multiplier in zip(quotas, multipliers, strict=True):
            for index in quota.members:
                bonus[index] += multiplier
        fates = _fill(offers, bonus, room)
        # A quota that lacks the members can do no better than to keep them all.
        unmet = [
            i for i, q in enumerate(quotas) if not Quota(q.members, min(q.least, len(q.members))).met(fates)
        ]
        if not unmet:
            break
        for index in unmet:
            multipliers[index] = 1.4 * multipliers[index] + step
    return fates


def _fill(offers: Sequence[Offer], bonus: Sequence[float], room: int) -> list[Fate]:
    steps = []
    for index, offer in enumerate(offers):
        whole = (offer.value + bonus[index]) / offer.size
        if offer.short and not offer.hard:
            short = (offer.value_as(Fate.COMPRESS) + bonus[index]) / offer.short
            steps.append((False, short, index, Fate.COMPRESS))
            if short > whole:  # the rest of it then has to earn its own room
                whole = offer.value * (1 - COMPRESSED_VALUE) / (offer.size - offer.short)
        steps.append((offer.hard, whole, index, Fate.KEEP))
    fates = [Fate.DROP] * len(offers)
    for *_, index, fate in sorted(steps, reverse=True):  # among equals, the newer
        more = offers[index].size_as(fate) - offers[index].size_as(fates[index])
        if fate > fates[index] and more <= room:
            fates[index], room = fate, room - more
    return fates
