"""The steps that an episode yields to the runner, and the answers that it receives."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeAlias

from memhorizon.core.sample import Sample, Stage, Status
from memhorizon.core.tools import Call, Tool


@dataclass(frozen=True, slots=True)
class Event:
    """A piece of history. Without a `role` it is running text, and is read exactly as it stands.

    The runner replaces `id` and `conversation` with counters before a system sees the event,
    because the ids in a data set can give the answer away.
    """

    text: str
    id: str = ""
    role: str | None = None
    time: datetime | None = None
    conversation: int = 0
    calls: tuple[Call, ...] = ()  # the tool calls that it makes; `text` includes them too
    tool: str | None = None  # the tool whose result it is
    user: str | None = None  # whose memory it belongs to, where a history has several users


@dataclass(frozen=True, slots=True)
class Note:
    """Text for the reader, with the ids of the events behind it."""

    text: str
    sources: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Slots:
    """The text that a context held in its KV cache slots at one question."""

    notes: tuple[Note, ...]
    recent: int  # how many of the history's latest tokens were still in the window


@dataclass(frozen=True, slots=True)
class SentHistory:
    """How many of the history's latest tokens a chat request held."""

    whole: int  # in messages that were not cut
    with_cut: int  # and with those of the messages that were


@dataclass(frozen=True, slots=True)
class Clue:
    """An event that an answer depends on, and the words in it that matter, if the benchmark knows them."""

    event: Event
    value: str | None = None


@dataclass(frozen=True, slots=True)
class Question:
    """A choice among `options`, a call to one of `tools`, or else a free answer.

    With a `role` it is a turn in a chat, and a local model's answer starts with `lead`. Without one,
    the answer continues `text`. The fields from `evidence` on stay in the runner.
    """

    text: str
    options: tuple[str, ...] = ()
    max_tokens: int = 32
    time: datetime | None = None
    role: str | None = None
    lead: str = ""
    instructions: str = ""  # this and `tools` are the fixed prompt, which is not charged to the window
    tools: tuple[Tool, ...] = ()
    user: str | None = None
    wording: str | None = None  # after a `VerbatimHistory`, what the reader gets in place of `text`

    evidence: tuple[Event, ...] = ()  # what the oracle is given
    clues: tuple[Clue, ...] = ()  # what the right answer needs
    outdated: tuple[Clue, ...] = ()  # what a clue overrides
    unmarked: bool = False  # the data does not mark its evidence, so the oracle skips it
    asides: tuple["Question", ...] = ()  # diagnostics, asked with the same notes unless a clue is lost
    unaided: bool = False  # if stores give notes, it is also asked without them


@dataclass(frozen=True, slots=True)
class EvidenceTrace:
    """Where a question's clues were when it was asked."""

    stage: Stage = "unknown"
    recall: float | None = None  # the share of them that the reader saw, in full or in part
    outdated_shown: bool = False
    searched: bool = False  # whether stores were asked for notes
    f1: float | None = None  # of the events behind the notes, against the clues
    in_window: bool | None = None  # whether every clue was there; None where that cannot be told
    window_held: str | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    """A decision that a store wrote to the memory log."""

    action: str
    text: str
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Answer:
    """The reader's reply. Without a `text` there is nothing to score, and `status` says why."""

    text: str | None
    scores: tuple[float, ...] = ()  # the log-probability of each option
    notes: str = ""  # what memory put in front of the question
    sources: frozenset[str] = frozenset()  # the benchmark's ids of the events behind the notes
    call: Call | None = None
    status: Status | None = None  # None without a text means that the context cannot reach this far
    detail: str | None = None  # the error, or the reply that could not be scored
    trace: EvidenceTrace = EvidenceTrace()
    asides: tuple[str | None, ...] = ()
    slots: Slots | None = None
    sent: SentHistory | None = None
    remembered: str | None = None
    probe: int | None = None
    unaided: "Answer | None" = None
    decisions: tuple[Decision, ...] = ()  # what the stores logged since the turn before; a probe has none
    other_calls: tuple[Call, ...] = ()  # made in the same reply, after `call`
    cut: bool = False  # after a `VerbatimHistory`: whether it stopped at max_tokens
    limit: int | None = None  # and the max_tokens that an endpoint was sent, which may not be the question's

    def recorded(self) -> dict[str, Any]:
        """Returns the fields of a `Sample` that do not depend on the gold answer."""
        return {
            "answer": None if self.text is None else self.text.strip(),
            "option_scores": self.scores or None,
            "notes": self.notes,
            "status": self.status or ("unsupported" if self.text is None else "scored"),
            "detail": self.detail,
            "evidence_stage": self.trace.stage,
            "outdated_shown": self.trace.outdated_shown,
            "window_held": self.trace.window_held,
            "in_window": self.trace.in_window,
            "remembered": self.remembered,
            "probe": self.probe,
        }


@dataclass(frozen=True, slots=True)
class Probes:
    """Questions that leave no trace in the history or the stores. The episode receives a list of answers."""

    questions: tuple[Question, ...]


@dataclass(frozen=True, slots=True)
class Script:
    """Steps that depend on no answer. The episode receives all their answers at the end, as one list.

    A system sees the same as if they had come one by one, but the model can read them in fewer passes.
    """

    steps: tuple["Event | Probes | EndConversation | Forget", ...]


@dataclass(frozen=True, slots=True)
class Turn:
    """A question that joins the history with its answer. The episode receives the answer."""

    question: Question
    joins: bool = True  # False if the episode then yields the events itself, with ids of its own


@dataclass(frozen=True, slots=True)
class Passage:
    """Events that join the history and are scored. The episode receives a loss, or None, for each token."""

    events: tuple[Event, ...]


@dataclass(frozen=True, slots=True)
class EndConversation:
    """A boundary: the events after it belong to a new conversation."""


@dataclass(frozen=True, slots=True)
class Forget:
    """The user's deletion of an event. The stores are told; no context can act on it."""

    event_id: str


@dataclass(frozen=True, slots=True)
class RetryTask:
    """The end of a failed trial. The stores are told and carry on, and the reader's context is emptied."""

    last_step: tuple[Event, ...]  # the last request and its answer, which did not join the history


@dataclass(frozen=True, slots=True)
class RetryProbe:
    """Further trials of the probe that has just failed, on copies of the stores that learn of each failure.

    They stop at the first `outcome` other than False. The episode receives the list of outcomes.
    """

    question: Question
    failed: Answer
    trials: int
    outcome: Callable[[Answer], bool | None]


@dataclass(frozen=True, slots=True)
class Toolset:
    """An episode's first step, which pins the tools of its questions before the history, as a system prompt.

    Tools that are not pinned are listed between the history and their question.
    """

    tools: tuple[Tool, ...]
    instructions: str = ""  # such as a policy; they are pinned too, after the suite's system prompt


@dataclass(frozen=True, slots=True)
class AskUser:
    """A request to the model that plays the user, which no system sees. The episode receives an `Answer`."""

    messages: list[dict[str, Any]]  # this and `tools` are in the format of OpenAI's chat API
    tools: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Search:
    """A query to the stores alone, for their best `count` events of any length.

    The episode receives the events' ids, best first, or None if the stores cannot rank.
    """

    text: str
    count: int
    time: datetime | None = None
    user: str | None = None


@dataclass(frozen=True, slots=True)
class VerbatimChat:
    """A history in a benchmark's own words, to which the reader adds nothing.

    The last message is the user's: `opening`, `history`, any notes, and then a question's `wording`.
    """

    system: str = ""  # this and `opening` are the fixed prompt, which is not charged to the window
    turns: tuple[tuple[str, str], ...] = ()  # the role and text of each message before the last
    opening: str = ""
    history: str = ""

    def messages(self, ending: str) -> list[dict[str, str]]:
        system = [("system", self.system)] if self.system else []
        last = "user", self.opening + self.history + ending
        return [{"role": role, "content": text} for role, text in (*system, *self.turns, last)]

    def without_history(self) -> "VerbatimChat":
        return replace(self, turns=(), history="")


@dataclass(frozen=True, slots=True)
class VerbatimHistory:
    """A whole history, which the stores get as `steps` and the reader as `chat`. Only probes may follow.

    The episode receives the history's length in tokens.
    """

    steps: tuple[Event | EndConversation, ...]
    chat: VerbatimChat


Step: TypeAlias = (
    Event
    | Probes
    | Script
    | Turn
    | Passage
    | EndConversation
    | Forget
    | Search
    | Toolset
    | VerbatimHistory
    | RetryTask
    | RetryProbe
    | AskUser
)

# An episode scores the answers itself and returns the samples, so gold never leaves it.
Episode: TypeAlias = Generator[Step, Any, list[Sample]]
