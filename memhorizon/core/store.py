"""The interface of a store: memory outside the model, such as a RAG index or a rolling summary."""

# ruff: noqa: B027 (the empty methods are optional hooks)

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event, Note
from memhorizon.core.meter import Unmetered
from memhorizon.core.reader import Completion, Messages
from memhorizon.core.reply_format import ReplyFormat

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["Note", "Query", "Services", "Store"]


@dataclass(frozen=True, slots=True)
class Query:
    """What a store sees of a question. The options are left out, since matching on them is not recall."""

    text: str
    time: datetime | None = None
    user: str | None = None  # who asks, where a history has several users
    role: str | None = None  # of the message that is to be answered

    def may_see(self, user: str | None) -> bool:
        """Returns whether it may be given what came from this user's events. Those of no user are shared."""
        return user is None or user == self.user


class Services(Unmetered, ABC):
    """The metered tokenizer, embedder and model of a store. A test double needs only the abstract part."""

    budget: Budget

    @property
    def folder(self) -> Path:
        """An empty folder for this store and this history. Its files count as external bytes."""
        raise RuntimeError("these services have no folder")

    @abstractmethod
    def count(self, text: str) -> int:
        """Returns the tokens that a note with this text takes from `max_tokens`."""

    @abstractmethod
    def embed(self, model: str, texts: Sequence[str]) -> "Tensor":
        """Returns a unit vector for each text, as [texts, dimensions] on the CPU."""

    def embed_queries(self, model: str, texts: Sequence[str]) -> "Tensor":
        """Like `embed`, for what is searched for. It adds the model's query prompt, if it has one."""
        return self.embed(model, texts)

    def embed_documents(self, model: str, texts: Sequence[str]) -> "Tensor":
        """Like `embed`, for what is searched. It adds the model's document prompt, if it has one."""
        return self.embed(model, texts)

    def encode_pairs(self, model: str, pairs: Sequence[tuple[str, str]]) -> "Tensor":
        """Returns a cross-encoder's mean hidden states for each pair, as [pairs, layers, dimensions]."""
        raise RuntimeError("these services have no cross-encoder")

    def score_pairs(self, model: str, pairs: Sequence[tuple[str, str]]) -> "Tensor":
        """Returns a reranker's score for each pair of a query and a text. Higher is more relevant."""
        raise RuntimeError("these services have no cross-encoder")

    def can_embed(self, model: str, text: str) -> bool:
        """Returns False if the model does not know the text's script, so that its vector means nothing."""
        return True

    @abstractmethod
    def complete(self, prompt: str, max_tokens: int) -> str:
        """Continues `prompt` with the memory model, charged to `write_tokens` or `read_model_tokens`."""

    def chat(self, messages: Messages, max_tokens: int, *, as_json: bool = False) -> str:
        """Replies to messages with a `role` and a `content`. With `as_json`, the reply is a JSON object."""
        return self.complete("\n".join(message["content"] for message in messages), max_tokens)

    def reply(self, messages: Messages, max_tokens: int, *, as_json: bool = False) -> Completion:
        """Like `chat`, but also says whether the reply was cut off at `max_tokens`."""
        return Completion(self.chat(messages, max_tokens, as_json=as_json))

    def fill(self, messages: Messages, max_tokens: int, pattern: str) -> Completion:
        """Replies with text that matches a regular expression. Only a local model is constrained to it."""
        return Completion(self.chat(messages, max_tokens))

    def respond(self, messages: Messages, max_tokens: int, form: ReplyFormat) -> Completion:
        """Replies with JSON under a schema, or with `calls` to tools. The format is charged as prompt."""
        return self.reply(form.prompt(messages), max_tokens, as_json=True).parsed(form)

    def adapt(self, adapter: Mapping[str, "Tensor"]) -> None:
        """Adds a LoRA adapter to the memory model, for this store's requests alone."""
        raise RuntimeError("these services have no model to adapt")

    def charge(self, tokens: int) -> None:
        """Declares model tokens that were spent where the meter cannot see."""

    def omit(self, count: int) -> None:
        """Declares how many notes a read left out for lack of room, so that it counts as cut."""

    def log(self, action: str, text: str, reason: str = "") -> None:
        """Adds a decision to the job's memory log, which the store cannot read back."""

    def tally(self, name: str, amount: int = 1, *, fault: bool = False) -> None:
        """Adds to a count in the `costs` view. A fault is also shown as a warning beside the scores."""


class Store(ABC):
    """One history's memory. Subclass it as a dataclass, whose `init` fields are its options."""

    cites: ClassVar[bool] = True  # False if its notes cannot name their events
    write_cost: ClassVar[float] = 0  # rough model tokens per history token, to estimate time
    packages: ClassVar[tuple[str, ...]] = ()  # after an upgrade of one of these, no result is reused
    # True if instances share nothing, so that many histories may be open at once with a local reader.
    self_contained: ClassVar[bool] = False
    needs_trials: ClassVar[bool] = False  # True if it learns only in `end_trial`

    def open(self, services: Services) -> None:
        """Called once, before the first write."""
        self.services = services

    @abstractmethod
    def write(self, event: Event) -> None:
        """Takes each event as it arrives."""

    @abstractmethod
    def read(self, query: Query, max_tokens: int) -> list[Note]:
        """Returns notes in the order to show them. Whatever exceeds `max_tokens` is cut from the end."""

    def fork(self) -> Self:
        """Returns a copy for one probe to read, so that asking cannot refresh a memory.

        A store whose reads change nothing should return itself, which is quickest. One that holds what cannot
        be copied, such as a connection, is read as it is, and then rebuilt by replaying its history.
        """
        try:
            return copy.deepcopy(self)
        except Exception:  # each library refuses with an error of its own
            return self

    def shares_state(self) -> bool:
        """Returns whether a read of its `fork` may change it, as when both use one database or service.

        It is then rebuilt after each probe, by replaying its history. A change to its files is noticed
        without this. By default, a store that defines no `fork` shares what it reports in `size`.
        """
        return type(self).fork is Store.fork and self.size() > 0

    def flush(self) -> None:
        """Finishes work that `write` deferred. It runs before reads, and is charged as writing."""

    def end_conversation(self) -> None:
        """Called between two conversations."""

    def end_trial(self, last_step: Sequence[Event]) -> None:
        """Called when a task has failed and will be tried again, with its last request and answer.

        Those are not written as events. For a probe it is called on the `fork`, which must then be a copy.
        """

    def forget(self, event_id: str) -> None:
        """Deletes an event for the user. Nothing that came from it may be returned afterwards."""

    def close(self) -> None:
        """Called once at the history's end, even after an error."""

    def contents(self) -> Iterable[Note] | None:
        """Returns all that the store holds, to tell evidence not stored from evidence not retrieved."""
        return None

    def rank(self, query: Query, count: int) -> Sequence[str] | None:
        """Returns the ids of the `count` best events for the query, best first, for retrieval metrics."""
        return None

    def size(self) -> int:
        """Returns the bytes that the meter cannot see: outside `services.folder`, or in another process."""
        return 0

    def check(self, budget: Budget) -> None:
        """Raises InputError, before a run starts, if it cannot work here or under this budget."""

    def has_fixed_version(self) -> bool:
        """Returns whether its code and options decide its results, so that a later run may reuse them.

        Return False if results depend on a service, and no option names the service's version.
        """
        return True

    def embedding_models(self) -> Sequence[str]:
        """Returns the models that it embeds or scores with, for the plan to check and pin."""
        return ()
