"""Defines the smallest change that counts as a regression, or as a lead."""

from memhorizon.core.errors import require

MIN_EFFECT = 0.02
MARGIN = 0.05  # the accuracy that `pick` gives up for a lower cost


def check_min_effect(min_effect: float) -> None:
    require(0 <= min_effect < 1, f"the minimum effect is {min_effect:g}; give a share, such as {MIN_EFFECT}")
