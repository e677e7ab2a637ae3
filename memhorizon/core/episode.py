"""What a benchmark says to the runner, and what it hears back."""

from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeAlias

from memhorizon.core.sample import Sample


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


@dataclass(frozen=True, slots=True)
class Question:
    """A choice among `options`, each a continuation of `text`; without options, a free answer.

    `evidence` stays in the runner, which hands it to the oracle control alone.
    """

    text: str
    options: tuple[str, ...] = ()
    max_tokens: int = 32
    time: datetime | None = None
    evidence: tuple[Event, ...] = ()


@dataclass(frozen=True, slots=True)
class Answer:
    """`text` is None where the context cannot reach this far, as for `dense` past the trained length."""

    text: str | None
    scores: tuple[float, ...] = ()  # the log-probability of each option
    notes: str = ""  # what memory put in front of the question
    sources: frozenset[str] = frozenset()  # the benchmark's ids of the events behind the notes


@dataclass(frozen=True, slots=True)
class Probes:
    """Questions asked on a fork, apart from each other. The episode receives a list of answers."""

    questions: tuple[Question, ...]


@dataclass(frozen=True, slots=True)
class Script:
    """Steps that depend on no answer. The episode receives all their answers at the end, as one list.

    A system sees the same as if they had come one by one, but the model can read them in fewer passes.
    """

    steps: tuple[Event | Probes, ...]


@dataclass(frozen=True, slots=True)
class Turn:
    """A question that joins the history with its answer. The episode receives the answer."""

    question: Question


@dataclass(frozen=True, slots=True)
class Passage:
    """Events that join the history and are scored. The episode receives a loss, or None, for each token."""

    events: tuple[Event, ...]


@dataclass(frozen=True, slots=True)
class EndConversation:
    """The events after this belong to a new conversation."""


Step: TypeAlias = Event | Probes | Script | Turn | Passage | EndConversation

# An episode scores the answers itself and returns the samples, so gold never leaves it.
Episode: TypeAlias = Generator[Step, Any, list[Sample]]
