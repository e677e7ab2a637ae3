"""Conversations, and the questions and tool calls asked about them, whichever file they came from."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from memhorizon.core.errors import require
from memhorizon.core.tools import Call, Tool

Repairs: TypeAlias = Counter[str]  # how often each quirk of a file was corrected, by its description
Place: TypeAlias = tuple[int, int]  # the index of a conversation, and of a message in it
REPLY_ROLES = ("assistant", "tool", "system")  # any other role is a person's


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    text: str
    calls: tuple[Call, ...] = ()
    tool: str | None = None
    time: datetime | None = None  # None if it is the conversation's
    user: str | None = None  # whose memory it belongs to


@dataclass(frozen=True)
class Conversation:
    time: datetime | None
    messages: tuple[Message, ...]


@dataclass(frozen=True)
class GoldQuestion:
    """A question with its gold answer. Evidence is given by position, as ids can give the answer away."""

    id: str
    kind: str
    text: str
    time: datetime | None
    answer: str | None
    abstain: bool = False  # the right answer is that it cannot be known
    rubric: bool = False  # `answer` describes a good reply, so only a model can judge one
    off_by_one: bool = False  # a count of days, weeks or months may be one off
    evidence: tuple[Place, ...] = ()
    category: int | None = None  # LoCoMo's
    options: tuple[str, ...] = ()
    lead: str = ""  # the start of the answer
    user: str | None = None  # who asks
    cluster: str | None = None  # shared by questions that are not independent; None if it stands alone

    # Only a generated question has these.
    template: str | None = None
    twin: int | None = None
    values: tuple[str, ...] = ()  # the words that matter in each piece of evidence
    related: tuple[Place, ...] = ()  # said before the question, and handed to the oracle too
    outdated: tuple[Place, ...] = ()  # likewise, and overridden by the evidence
    stale: str | None = None  # the answer that the outdated messages give
    condition: str = "plain"

    alternatives: tuple[str, ...] = ()  # other answers, any of which is as right as `answer`


@dataclass(frozen=True)
class CallQuestion:
    """A question in a user's file whose gold answer is a tool call."""

    question: GoldQuestion  # without an answer
    call: Call
    tools: tuple[Tool, ...]  # its record's, if that lists any


@dataclass(frozen=True)
class History:
    conversations: tuple[Conversation, ...]  # oldest first
    questions: tuple[GoldQuestion, ...]


@dataclass(frozen=True)
class FileHistory(History):
    """A history as it was read from a file."""

    # By id: each message that has it, as the places of its pieces, such as its text and its tool results.
    places: Mapping[str, list[list[Place]]] = field(default_factory=dict, repr=False, compare=False)
    calls: tuple[CallQuestion, ...] = field(default=(), repr=False, compare=False)  # `toolargs` asks these

    def find_evidence(self, ids: Iterable[str]) -> tuple[Place, ...]:
        evidence: set[Place] = set()
        for name in ids:
            require(name in self.places, f'evidence: no message has the id "{name}"')
            require(len(self.places[name]) == 1, f'evidence: the id "{name}" is given twice; change one')
            evidence.update(self.places[name][0])
        return tuple(sorted(evidence))


@dataclass(frozen=True)
class Aside:
    """A direct question that asks for one argument of the call."""

    argument: str
    text: str
    answer: str
    lead: str = ""


@dataclass(frozen=True)
class ToolTask:
    """A request whose gold answer is a call of `tool`."""

    id: str
    kind: str
    request: str
    tool: Tool
    gold: Call
    evidence: tuple[Place, ...]
    asides: tuple[Aside, ...]
    offered: tuple[Tool, ...] = ()  # the tool, among distractors
    quoted: tuple[str, ...] = ()  # evidence that the file quotes and the history lacks
    cluster: str | None = None

    # Only a generated task has these, which are as in GoldQuestion.
    twin: int | None = None
    values: tuple[str, ...] = ()
    related: tuple[Place, ...] = ()
    outdated: tuple[Place, ...] = ()
    stale: str | None = None  # the arguments that changed, with their older values, as JSON
    condition: str = "plain"

    free: tuple[str, ...] = ()  # arguments that have no one right value, and so are not compared
    time: datetime | None = None
    user: str | None = None  # who asks
    unmarked: bool = False  # the file does not mark its evidence, so the oracle skips it


@dataclass(frozen=True)
class TaskHistory:
    conversations: tuple[Conversation, ...]
    tasks: tuple[ToolTask, ...]


def history_cluster(conversations: Sequence[Conversation]) -> str | None:
    """Names a history by what is said in it, so that its copies are one cluster. An empty one has no name."""
    said = ("\0".join(f"{m.user}\0{m.role}\0{m.text}" for m in each.messages) for each in conversations)
    hashes = sorted(hashlib.sha256(text.encode()).digest() for text in said if text)
    return f"history/{hashlib.sha256(b''.join(hashes)).hexdigest()[:16]}" if hashes else None
