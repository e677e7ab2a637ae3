"""Retrieval-augmented generation, or RAG (Lewis et al., arXiv 2005.11401), with nothing trained."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field

from memhorizon.backends.stores.common.batching import as_notes
from memhorizon.backends.stores.common.conflicts import MODELS, Statement, find_outdated, find_topics
from memhorizon.backends.stores.common.options import Count, Length
from memhorizon.backends.stores.common.periods import named_period
from memhorizon.backends.stores.common.record_index import (
    DEFAULT_EMBEDDING_MODEL,
    RecordIndex,
    Search,
    best_first,
)
from memhorizon.backends.stores.common.records import Record, first_sources, fit_records
from memhorizon.backends.stores.common.text import split_chunks
from memhorizon.core.episode import Event
from memhorizon.core.store import Note, Query, Services, Store
from memhorizon.core.suite.options import check_unused
from memhorizon.core.suite.registry import store
from memhorizon.core.text.notes import quote_event
from memhorizon.core.text.transcript import Transcript

NOT_RERANKED = "searches that were not reranked, since the reranker cannot read the question's script"


@store("retrieval")
@dataclass
class Retrieval(Store):
    """RAG: indexes every sentence, turn or conversation, and returns the `k` that best match the question."""

    k: Count = 4
    search: Search = "bm25"  # fused is hybrid search, by reciprocal rank
    order: Literal["best_last", "newest_last"] = "best_last"  # the last record stands next to the question
    embedding_model: str = DEFAULT_EMBEDDING_MODEL
    record_chars: Length = 240  # a longer sentence becomes several records
    record: Literal["sentence", "turn", "conversation"] = "sentence"
    recency: Annotated[float, Field(ge=0, le=1)] = 0.0  # the share of a score that a record's age decides
    conflicts: Literal["ignore", "newest_first"] = "ignore"
    reranker: str | None = None  # a cross-encoder, such as cross-encoder/ms-marco-MiniLM-L6-v2
    candidates: Annotated[int, Field(gt=0, le=10_000)] = 32  # the best matches, which the reranker reads
    neighbours: Annotated[int, Field(ge=0, le=100)] = 0  # records on each side of a match that come with it
    time_filter: bool = False  # records from the period that a question names come first

    _topics: dict[int, int] = field(default_factory=dict, init=False)  # of the records that may conflict
    _outdated_by: dict[int, int] = field(default_factory=dict, init=False)
    _conversation: list[Event] = field(default_factory=list, init=False)
    _conversation_of: list[int] = field(default_factory=list, init=False)  # by record, for `neighbours`

    def __post_init__(self) -> None:
        if self.record != "sentence":
            check_unused(self, ["record_chars"], "cuts sentences; remove it, or set record to sentence")
        if self.record == "conversation":
            check_unused(self, ["conflicts"], "compares statements; set record to sentence or turn")
            check_unused(self, ["neighbours"], "adds records of the same conversation; set record to turn")
        if self.reranker is None:
            check_unused(self, ["candidates"], "is for a reranker; name one, or remove it")

    def embedding_models(self) -> Sequence[str]:
        for_search = () if self.search == "bm25" else (self.embedding_model,)
        for_conflicts = MODELS if self.conflicts == "newest_first" else ()
        return (*for_search, *for_conflicts, *([self.reranker] if self.reranker else []))

    def open(self, services: Services) -> None:
        super().open(services)
        self._index = RecordIndex(self.search, self.embedding_model, services)

    @property
    def _records(self) -> list[Record]:
        return self._index.records

    def write(self, event: Event) -> None:
        if self.record == "conversation" and event.role:  # running text has no conversations
            if self._conversation and self._conversation[0].user != event.user:
                self.end_conversation()
            self._conversation.append(event)
            return
        by_sentence = self.record == "sentence"
        texts = split_chunks(event.text, self.record_chars) if by_sentence else [event.text.strip()]
        first = len(self._records)
        for text in filter(None, texts):
            time = event.time if event.role else None  # running text is quoted as it stands
            self._add(Record(text, (event.id,), event.role, time, event.user), [replace(event, text=text)])
        if self.conflicts == "newest_first":
            self._link_conflicts(first, event)

    def end_conversation(self) -> None:
        events, self._conversation = self._conversation, []
        if events:
            first, transcript = events[0], Transcript()
            transcript.add(first)  # its time is the record's, so it gets no line of its own
            text = "".join(map(transcript.add, events)).strip()
            self._add(Record(text, tuple(event.id for event in events), None, first.time, first.user), events)

    def forget(self, event_id: str) -> None:
        """Drops each record that cites the event, even a whole conversation, and rebuilds the index."""
        self._conversation = [event for event in self._conversation if event.id != event_id]
        keep = self._index.forget(event_id)
        self._conversation_of = [self._conversation_of[index] for index in keep if self.neighbours]
        self._topics = {new: self._topics[old] for new, old in enumerate(keep) if old in self._topics}
        places = {old: new for new, old in enumerate(keep)}
        chains = ([places[i] for i in self._versions(old) if i in places] for old in self._outdated_by)
        self._outdated_by = {older: newer for chain in chains for newer, older in pairwise(chain)}

    def flush(self) -> None:
        self._index.flush()

    def fork(self) -> Self:
        return self

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        """Matches get room before any neighbour does. Each is shown among its neighbours, in their order."""
        reorders_all = self.recency or self.time_filter
        top = self._search(query, None if reorders_all else max(self.k, self.candidates))[: self.k]
        match_of = {index: index for index in top}
        for match in top:
            for index in self._neighbours(match, query):
                match_of.setdefault(index, match)
        wanted = list(match_of)
        fitted = fit_records([self._records[index] for index in wanted], query, max_tokens, self.services)
        notes = {wanted[rank]: note for rank, note in fitted.items()}
        rank_of = {match: rank if self.order == "best_last" else 0 for rank, match in enumerate(top)}
        return [notes[index] for index in sorted(notes, key=lambda index: (-rank_of[match_of[index]], index))]

    def contents(self) -> list[Note]:
        return [record.note() for record in self._records] + as_notes(self._conversation)

    def rank(self, query: Query, count: int) -> list[str]:
        """An event ranks by its best record. Those that match nothing follow, newest first."""
        matches = [self._records[index] for index in self._search(query)]
        others = [record for record in reversed(self._records) if query.may_see(record.user)]
        return first_sources(matches + others, count)

    def _add(self, record: Record, events: list[Event]) -> None:
        # A date's numbers would match those of a question, so only the speaker is indexed with the text.
        text = "\n".join(quote_event(replace(event, time=None, user=None)) for event in events)
        self._index.add(record, text)
        if self.neighbours:
            self._conversation_of.append(events[0].conversation)

    def _search(self, query: Query, enough: int | None = None) -> list[int]:
        """Returns the indices of the records that match and that the user may see, best first."""
        scores = self._index.scores(query, enough)
        if self.recency and scores:
            best, newest = max(1e-9, *scores.values()), max(1, len(self._records) - 1)
            for index, score in scores.items():
                scores[index] = (1 - self.recency) * score / best + self.recency * index / newest
        period = named_period(query.text, query.time) if self.time_filter else None

        def is_outside(index: int) -> bool:
            return (
                period is not None
                and (time := self._records[index].time) is not None
                and not period.has(time)
            )

        ranked = sorted(best_first(scores), key=is_outside)
        if self.reranker and ranked:
            ranked = sorted(self._rerank(self.reranker, query, ranked), key=is_outside)
        return [*dict.fromkeys(version for index in ranked for version in self._versions(index))]

    def _rerank(self, model: str, query: Query, ranked: list[int]) -> list[int]:
        if not self.services.can_embed(model, query.text):
            self.services.tally(NOT_RERANKED, fault=True)
            return ranked
        head, rest = ranked[: max(self.candidates, self.k)], ranked[max(self.candidates, self.k) :]
        pairs = [(query.text, self._records[index].note("").text) for index in head]
        return (
            best_first(dict(zip(head, self.services.score_pairs(model, pairs).tolist(), strict=True))) + rest
        )

    def _neighbours(self, match: int, query: Query) -> list[int]:
        """Returns the records around a match in its conversation, nearest first, and later before earlier."""
        around = (match + side * gap for gap in range(1, self.neighbours + 1) for side in (1, -1))
        return [
            index
            for index in around
            if 0 <= index < len(self._records)
            and self._conversation_of[index] == self._conversation_of[match]
            and query.may_see(self._records[index].user)
        ]

    def _versions(self, index: int) -> list[int]:
        """Returns the record after those that outdate it, which need not match the question themselves."""
        versions = [index]
        while versions[-1] in self._outdated_by:
            versions.append(self._outdated_by[versions[-1]])
        return versions[::-1]

    def _link_conflicts(self, first: int, event: Event) -> None:
        """Notes which earlier records are outdated by the event's, which start at `first`."""
        found = find_topics([record.text for record in self._records[first:]], event.role, self.services)
        new = {index: topic for index, topic in enumerate(found, first) if topic is not None}
        for index, topic in new.items():
            earlier = (
                (number, Statement(old.text, old_topic))
                for number, old_topic in self._topics.items()
                if number not in self._outdated_by
                and ((old := self._records[number]).role, old.user) == (event.role, event.user)
            )
            outdated = find_outdated(Statement(self._records[index].text, topic), earlier, self.services)
            self._outdated_by |= dict.fromkeys(outdated, index)
        self._topics |= new
