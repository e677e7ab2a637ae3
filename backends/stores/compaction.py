"""A rolling summary, or recursive summarisation (Wang et al., arXiv 2308.15022), with our own prompt."""

import re
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from pydantic import Field

from memhorizon.backends.stores.common.batching import BatchingStore, as_notes, format_events
from memhorizon.backends.stores.common.options import Length, ReplyTokens
from memhorizon.backends.stores.common.origins import trace_origins
from memhorizon.backends.stores.common.text import truncate_to_tokens
from memhorizon.core.episode import Event
from memhorizon.core.store import Note, Query
from memhorizon.core.suite.registry import store
from memhorizon.core.text.sentences import drop_unfinished, split_sentences

EMPTY_REWRITES = "rewrites without one whole statement, which left the note as it was"
_CLAUSE_END = r"[,;] |[\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}\N{IDEOGRAPHIC COMMA}\N{ARABIC COMMA}]"
_WHOLE_CLAUSES = re.compile(rf".*(?={_CLAUSE_END})|", re.S)
_PROMPT = """Your note so far:
{note}

New text:
{news}

Write one new note of at most {words} words that covers both. Keep names, values and decisions, and leave \
out small talk. Reply with the note alone."""


@store("compaction")
@dataclass
class Compaction(BatchingStore):
    """A rolling summary: a model folds each stretch of the history into one note of bounded size.

    Each user has a summary, and the events of no user have one that all share.
    """

    cites: ClassVar[bool] = False

    note_tokens: Annotated[ReplyTokens, Field(ge=2)] | None = None  # by default all a read may add, or W/4
    every: Annotated[Length, Field(ge=2)] | None = None  # tokens between rewrites

    # By user: the sentences, each with the events that it may have come from.
    _summaries: dict[str | None, list[Note]] = field(default_factory=dict, init=False)

    def process(self, events: list[Event]) -> None:
        services, user = self.services, events[0].user
        limit, old = self._limit(user), self._summary(user)
        words = max(1, limit * 2 // 3)
        prompt = _PROMPT.format(note=old or "(empty)", news=format_events(events), words=words)
        services.tally("rewrites")
        reply = services.reply([{"role": "user", "content": prompt}], limit)
        if summary := self._shorten(reply.text.strip(), limit, cut=reply.cut):
            shown = [*self.sentences(user), *as_notes(events)]
            self._summaries[user] = [Note(s, trace_origins(s, shown)) for s in split_sentences(summary)]
            services.log("rewrite", summary)
        else:
            services.tally(EMPTY_REWRITES, fault=True)

    def forget(self, event_id: str) -> None:
        """Removes the sentences that may have come from the event."""
        super().forget(event_id)
        for sentences in self._summaries.values():
            sentences[:] = [sentence for sentence in sentences if event_id not in sentence.sources]

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        """Returns the shared summary and then the user's. Both get at least half of the room."""
        shared, own = self._summary(None), "" if query.user is None else self._summary(query.user)
        count = self.services.count
        if shared and own and count(shared) + count(own) > max_tokens:
            shared = self._shorten(shared, max_tokens - min(count(own), max_tokens // 2))
            own = self._shorten(own, max_tokens - (count(shared) if shared else 0))
            self.services.omit(1)
        return [Note(text) for text in (shared, own) if text]

    def contents(self) -> list[Note]:
        # The summaries come last, where a sample's excerpt starts.
        return super().contents() + [Note(text) for text in map(self._summary, self._summaries) if text]

    def sentences(self, user: str | None) -> list[Note]:
        """Returns a user's summary, with the events that each sentence may have come from."""
        return self._summaries.get(user, [])

    def _summary(self, user: str | None) -> str:
        return "".join(sentence.text for sentence in self.sentences(user)).strip()

    def _limit(self, user: str | None) -> int:
        """Returns the tokens of a new summary, which leaves up to half for one that is read beside it."""
        budget = self.services.budget
        limit = self.note_tokens or budget.read_tokens or max(2, budget.window // 4)
        beside = (self._summary(other) for other in self._summaries if (other is None) != (user is None))
        return limit - min(limit // 2, max(map(self.services.count, filter(None, beside)), default=0))

    def _shorten(self, text: str, tokens: int, *, cut: bool = False) -> str:
        """Fits the text in so many tokens. An unfinished statement is dropped, as its value may be wrong."""
        start = (
            text if self.services.count(text) <= tokens else truncate_to_tokens(text, tokens, self.services)
        )
        if start == text and not cut:
            return text
        return (drop_unfinished(start) or _WHOLE_CLAUSES.findall(start)[0]).strip()
