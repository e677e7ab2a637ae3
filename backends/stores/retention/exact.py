"""The best selection, by integer programming, against which the greedy one is measured."""

from collections.abc import Sequence

import numpy as np

from memhorizon.backends.stores.retention.selection import Fate, Offer, Quota


def best_value(offers: Sequence[Offer], quotas: Sequence[Quota], room: int) -> float | None:
    """None if the constraints cannot all be met."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    choices = [
        (index, fate)
        for index, offer in enumerate(offers)
        for fate in (Fate.KEEP, Fate.COMPRESS)
        if fate == Fate.KEEP or (offer.short and not offer.hard)
    ]
    owners = np.array([index for index, _ in choices])
    values = np.array([offers[index].value_as(fate) for index, fate in choices])
    limits = [
        LinearConstraint(np.array([[offers[index].size_as(fate) for index, fate in choices]]), 0, room),
        LinearConstraint(np.equal.outer(np.arange(len(offers)), owners), [int(o.hard) for o in offers], 1),
        *(LinearConstraint(np.isin(owners, quota.members)[None], quota.least) for quota in quotas),
    ]
    found = milp(
        -values,
        constraints=limits,
        integrality=np.ones_like(owners),
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0},
    )
    return None if found.x is None else float(values @ found.x.round())
