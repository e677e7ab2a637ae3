"""The decision of `pick`, as it is stored. `--json` prints these fields."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

from pydantic import TypeAdapter

Outcome: TypeAlias = Literal[
    "running", "settled", "too_few_samples", "rival_failed", "weak_reader", "no_candidate"
]
Stop: TypeAlias = Literal["time", "spend", "questions", "failure"]
Status: TypeAlias = Literal["picked", "no_better", "undecided", "behind", "same", "over_limit", "failed"]


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a candidate takes. None was not measured."""

    cost_per_1000: float | None = None  # questions
    endpoint_tokens: float | None = None  # this and the next three are for one question
    memory_model_tokens: float | None = None
    embedded_tokens: float | None = None
    note_tokens: float | None = None
    bytes: int | None = None  # the peak, on the device and outside it
    latency_ms: float | None = None  # the median


@dataclass(frozen=True, kw_only=True)
class Candidate(Usage):
    system: str
    status: Status
    why: str
    last_round: int
    questions: int
    accuracy: float | None  # on the questions that it was asked, which differ between candidates
    # Its accuracy less the pick's, on the questions that both were asked.
    gap: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Score:
    value: float
    low: float
    high: float
    questions: int


@dataclass(frozen=True, kw_only=True)
class RoundScore:
    """A candidate's accuracy up to the end of a round that it played."""

    round: int
    system: str
    asked: int  # questions, in all rounds so far
    accuracy: float


@dataclass(frozen=True, kw_only=True)
class Pick:
    """`pick` is safe to ship within the margin only if `outcome` is `settled`."""

    run: str
    outcome: Outcome
    pick: str | None
    headline: str
    reason: str
    details: list[str]  # further sentences: its score, lead, cost and failures, and what would settle it
    limits: str
    margin: float
    stopped_by: Stop | None = None
    confirmed: Score | None = None  # its accuracy on fresh questions
    ceiling: Score | None = None  # the reader's, with the evidence alone
    runner_up: str | None = None
    lead: Score | None = None
    questions_to_settle: int | None = None
    command: str | None = None  # that serves it
    candidates: list[Candidate] = field(default_factory=list)
    rounds: list[RoundScore] = field(default_factory=list)

    @classmethod
    def from_json(cls, text: str | None) -> Self | None:
        return TypeAdapter(cls).validate_json(text) if text else None

    def interrupted(self) -> Self:
        """Returns the state of a run whose driver has gone."""
        if self.outcome != "running":
            return self
        headline, reason = "No pick: the run was interrupted.", "The same command goes on from there."
        return replace(
            self, outcome="too_few_samples", stopped_by="failure", headline=headline, reason=reason
        )

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)
