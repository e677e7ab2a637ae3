"""The interface of a reader: the model that answers questions, local or behind an endpoint."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Protocol, Self, TypeAlias

from memhorizon.core.context import Context
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Event, VerbatimChat
from memhorizon.core.errors import InputError
from memhorizon.core.meter import Unmetered
from memhorizon.core.reply_format import ReplyFormat
from memhorizon.core.tools import Call, Tool

if TYPE_CHECKING:
    from torch import Tensor

    from memhorizon.core.process.turns import Turn

Messages: TypeAlias = Sequence[Mapping[str, str]]


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    tokens: int = 0  # as a server reports them, with its hidden reasoning
    cut: bool = False  # whether it stopped at max_tokens
    seconds: float | None = field(
        default=None, compare=False
    )  # its latency, if that is not the caller's wait
    calls: tuple[Call, ...] = ()

    def parsed(self, form: ReplyFormat) -> "Completion":
        """Returns a reply to `form.prompt` with its calls taken out of its text."""
        text, calls = form.parse(self.text)
        return replace(self, text=text, calls=calls)


@dataclass(frozen=True, slots=True)
class Prompt:
    """What the reader sees after the history: the instructions, tools, notes, text and lead, in order."""

    notes: tuple[str, ...]
    text: str
    options: tuple[str, ...] = ()
    max_tokens: int = 32
    lead: str = ""  # the start of a reply in a chat; without one, the answer continues the text
    instructions: str = ""
    tools: tuple[Tool, ...] = ()
    aside: bool = False  # it only diagnoses an answer, so it is no cost of the system
    content: str | None = None  # in a chat, `text` as the user's message, for a chat template
    message: Event | None = None  # in a chat, the question with its role and time, for an endpoint

    def lengths(self, tokenizer: "Tokenizer") -> tuple[int, int]:
        """Returns the tokens of the notes with the question, and those that the longest answer adds."""
        if self.content is not None and (chat := chat_format_of(tokenizer)):
            return chat.lengths(self)
        asked = sum(len(tokenizer.encode(text)) for text in (*self.notes, self.text + self.lead))
        longest = max((len(tokenizer.encode(option)) for option in self.options), default=self.max_tokens)
        return asked, longest - 1


@dataclass(frozen=True, slots=True)
class ChatMessage:
    """A message as a chat template takes it. One of the role "tool" follows a call or another result."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: tuple[Call, ...] = ()
    tool: str | None = None


class ChatFormat(Protocol):
    """How an instruct model's chat template turns a conversation into tokens."""

    def encode(self, message: ChatMessage) -> list[int]:
        """Returns the tokens of one message in the middle of a conversation."""

    def lengths(self, prompt: Prompt) -> tuple[int, int]:
        """Is `Prompt.lengths` for a question in a chat."""

    def call_length(self, call: Call) -> int:
        """Returns the `max_tokens` that the model needs to write this call."""

    def check_tool(self, tool: Tool) -> None:
        """Raises InputError if the template cannot list this tool."""


def chat_format_of(tokenizer: Tokenizer) -> ChatFormat | None:
    """Returns None where conversations are plain transcripts: for a base model, and for an endpoint."""
    return getattr(tokenizer, "chat_format", None)


class Session(Protocol):
    """One history, read under one context."""

    length: int  # tokens of history so far
    keys_attended: int  # the most keys any query has seen, apart from the fixed prompt
    fixed_tokens: int  # the longest fixed prompt

    def pin(self, tools: tuple[Tool, ...]) -> None:
        """Shows these tools ahead of the history, for all prompts that offer them. It precedes any event."""

    def observe(self, event: Event) -> None: ...

    def losses(self, events: Sequence[Event]) -> list[float | None]:
        """Observes the events and returns the loss of each of their tokens."""

    def answer(self, steps: Sequence[Event | Prompt]) -> list[Answer]:
        """Observes the events, and answers each prompt from the history before it. Prompts leave no trace."""

    def verbatim(self, chat: VerbatimChat) -> "Session":
        """Returns a session that has read this chat in place of any events, and answers prompts after it."""

    def time_answer(self, prompt: Prompt) -> float | None:
        """Returns the seconds to answer one prompt on its own."""

    def time_tokens(self, count: int) -> list[float]:
        """Returns the seconds for each of up to `count` tokens, decoded one at a time."""

    def device_bytes(self) -> int | None:
        """Returns the size of the KV cache or other state, or None for an endpoint."""

    def external_bytes(self) -> int:
        """Returns the size of what the context has offloaded."""


class Reader(Unmetered, ABC):
    tokenizer: Tokenizer
    device: str

    @property
    def is_recurrent(self) -> bool:
        """Whether some layer carries a state, which may hold what has left a KV cache's window."""
        return False

    @property
    def tokenizer_for_stores(self) -> Tokenizer:
        return self.tokenizer

    def for_history(self, index: int, turn: "Turn") -> Self:
        """Returns the reader for one history. An endpoint's gives up the turn while it waits."""
        return self

    @abstractmethod
    def open(self, context: Context, window: int, system_prompt: str = "") -> Session:
        """Starts a history. A conversation follows the system prompt, which is not charged to the window."""

    @abstractmethod
    def complete(self, prompt: str | Messages, max_tokens: int, *, as_json: bool = False) -> Completion:
        """Continues a text or replies to messages, outside any history, for a store."""

    def fill(self, messages: Messages, max_tokens: int, pattern: str) -> Completion:
        """Replies with text that matches a regular expression, if decoding can be constrained."""
        return self.complete(messages, max_tokens)

    def respond(self, messages: Messages, max_tokens: int, form: ReplyFormat) -> Completion:
        """Replies with JSON under a schema, or with calls to tools."""
        return self.complete(form.prompt(messages), max_tokens, as_json=True).parsed(form)

    def adapted(self, adapter: Mapping[str, "Tensor"]) -> "Reader":
        """Returns a reader whose completions come from the model with this LoRA adapter."""
        raise InputError("only a local model takes an adapter")
