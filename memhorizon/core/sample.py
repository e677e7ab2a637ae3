"""One scored observation, as it is stored."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

# Only "scored" counts towards a score.
Status: TypeAlias = Literal[
    "scored",
    "unscored",
    "skipped",
    "unsupported",
    "failed",
    "capped",
    "truncated",
    "refused",
    "unclear",
    "no_call",  # set in DuckDB, where `called` shows that the reader makes no tool call at all
]
# How far a question's evidence got, from the earliest loss to none.
Stage: TypeAlias = Literal["not_stored", "not_retrieved", "unknown", "shown"]
# How a free answer is to be judged.
Rule: TypeAlias = Literal["fact", "temporal", "update", "rubric", "abstention"]

# A job with such a sample is incomplete: running it again may fill the gap.
RETRYABLE = ("failed", "capped")
# The reader was asked and gave nothing to score.
UNANSWERED = ("truncated", "refused", "unclear", "unsupported")
NO_ANSWER = (*UNANSWERED, "no_call")  # a gate and a pick count these as wrong, as a user would
# The kind of a task whose evidence is in no history.
SOURCES_MISSING = "sources missing"
# The share of known wrong answers that the scorer accepts.
FALSE_PASS = "false_pass_rate"
# Shares of an agent's steps. They describe a memory, and which steps count depends on it.
STEP_RATES = ("spoke_rate", "needed_rate", "helped_rate", "harmed_rate")
# The scorer of a sample that is a ranking of events, and so is neither right nor wrong.
RETRIEVAL_SCORER = "official"


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """An answer to a question, an agent's task, a search, or the mean loss over a block of text."""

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
    window_held: str | None = None  # the first and last words of the history that were in the window
    in_window: bool | None = None  # whether all the evidence was there
    remembered: str | None = None  # what the stores and slots held, or an excerpt of it
    history: int | None = None  # this and `probe` find the question in the job's memory log
    probe: int | None = None
    retrieved: bool | None = None  # whether the notes held the evidence that decides the answer
    answer: str | None = None
    expected: str | None = None
    alternatives: tuple[str, ...] | None = None  # other answers that are as right as `expected`
    abstain: bool | None = None  # whether the right answer is to abstain
    chance: float | None = None
    correct: bool | None = None
    status: Status | None = None  # None for a block of text
    detail: str | None = None
    rule: Rule | None = None
    scorer: str | None = None
    judge_reply: str | None = None  # the judge's own words
    offline_correct: bool | None = None  # the offline scorer's verdict on a sample that a judge graded
    metrics: dict[str, float | None] | None = None  # further scores from 0 to 1; None where one was left out
    chances: dict[str, float] | None = None  # what guessing earns on them
    weights: dict[str, int] | None = None  # of a metric that is a share of steps: how many steps
    called: bool | None = None  # where a tool call was due: whether the reader made any, right or wrong
    steps: int | None = None  # the actions that an agent took
    trajectory: str | None = None  # those steps, as JSON

    # The `samples` view works out `failure` from these, and from the oracle's answer.
    evidence_stage: Stage | None = None
    outdated_shown: bool | None = None
    stale: bool | None = None  # whether it gave the older value, where there is one
    said: bool | None = None  # whether the reader, asked directly, knew the arguments that it got wrong

    # Only a sample under a benchmark's official protocol has these.
    protocol: str | None = None  # the benchmark's name, with its setting
    official_metric: str | None = None  # the one that its authors report
    deviations: tuple[str, ...] | None = None  # from the protocol; without any, the score is comparable
    prompt_tokens: int | None = None  # of the whole history, the notes, the question and its longest answer
    reply_cut: bool | None = None  # whether the answer stopped at max_tokens
    reply_limit: int | None = None  # the max_tokens that an endpoint was sent

    loss: float | None = None
    reference_loss: float | None = None  # the block's loss from a fresh state, if the benchmark measures it
    tokens: int | None = None
