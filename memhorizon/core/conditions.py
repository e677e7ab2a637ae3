"""The names of the conditions that the analysis treats in a way of their own."""

# A track's headline rests on these. Where both ran, their pooled scores are a condition of their own.
MAIN = ("plain", "paraphrase")
POOLED = "+".join(MAIN)
HEADLINE = (POOLED, *MAIN)  # the first that a track has is its headline

# These are one point each, and no curve over distance.
POSITIONS = ("start", "middle", "end")
LOAD_PATTERN = r"^load (\d+)$"


def kind_name(kind: str) -> str:
    """Returns the condition under which a type of question is scored. It is never that of a headline."""
    return f"type {kind}" if kind in HEADLINE else kind


def load_condition(competing_facts: int) -> str:
    return f"load {competing_facts}"
