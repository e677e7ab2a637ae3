"""One scored observation, as it is stored."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """An answer to a question, or the mean loss over a block of text.

    A sample with neither `correct` nor `loss` was out of the system's reach. It is counted, never scored.
    """

    track: str
    condition: str = "plain"
    kind: str | None = None  # a breakdown of the condition that gets scores of its own
    sample_id: str  # the same for every system, so that samples pair up
    cluster: str  # samples of one cluster are not independent
    twin: int | None = None  # 0 or 1 within a cluster at one distance
    distance: float | None = None  # the grid point, in distance units
    distance_tokens: int | None = None  # the grid point, in tokens
    true_distance: int | None = None  # tokens from the evidence's first token to the answer
    position: int | None = None  # where in the stream the evidence or the block starts

    template: str | None = None
    question: str | None = None
    options: tuple[str, ...] | None = None
    option_scores: tuple[float, ...] | None = None
    evidence: str | None = None
    notes: str | None = None
    retrieved: bool | None = None  # whether the notes held the evidence that decides the answer
    answer: str | None = None
    expected: str | None = None
    abstain: bool | None = None  # whether the right answer is to abstain
    chance: float | None = None
    correct: bool | None = None
    failure: str | None = None

    loss: float | None = None
    tokens: int | None = None
