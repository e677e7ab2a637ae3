"""A temporal knowledge graph, after Zep (Rasmussen et al., arXiv 2501.13956), with our own prompts.

Unlike Zep, it merges entities by their names alone, and keeps no summaries of entities or communities.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import groupby, zip_longest
from typing import Annotated

from pydantic import Field

from memhorizon.backends.stores.common.batching import BatchingStore, format_events
from memhorizon.backends.stores.common.options import Count, Length
from memhorizon.backends.stores.common.origins import trace_record
from memhorizon.backends.stores.common.periods import named_period
from memhorizon.backends.stores.common.record_index import (
    DEFAULT_EMBEDDING_MODEL,
    RecordIndex,
    Search,
    best_first,
)
from memhorizon.backends.stores.common.records import Record, first_sources, fit_notes
from memhorizon.backends.stores.common.replies import whole_lines
from memhorizon.backends.stores.graph import prompts
from memhorizon.backends.stores.graph.edges import Edge, entity, possible_names, shortest_paths, wording_of
from memhorizon.core.episode import Event
from memhorizon.core.store import Note, Query, Services
from memhorizon.core.suite.registry import store

PARSE_FAILURES = "lines of its model that could not be parsed"
_FIRST_PERSON = {"i", "me", "my", "mine"}
_VERDICT_TOKENS, _MIN_BATCH_TOKENS = 4, 512


@store("graph")
@dataclass
class Graph(BatchingStore):
    """A knowledge graph: a model extracts dated relations, updates supersede them, and reads follow them."""

    k: Count = 6
    hops: Annotated[int, Field(ge=0, le=10)] = 3
    compared: Count = 2  # the most similar old facts of a subject, which a new one may supersede
    search: Search = "fused"
    embedding_model: str = DEFAULT_EMBEDDING_MODEL
    every: Length | None = None  # tokens between extractions in a long conversation

    _edges: list[Edge] = field(default_factory=list, init=False)  # each at the place of its record
    _compared_up_to: int = field(default=0, init=False)  # later edges have yet to supersede any

    def embedding_models(self) -> Sequence[str]:
        return () if self.search == "bm25" else (self.embedding_model,)

    def open(self, services: Services) -> None:
        super().open(services)
        self._index = RecordIndex(self.search, self.embedding_model, services)

    def process(self, events: list[Event]) -> None:
        triples = self._extract(format_events(events))
        self.services.tally("writes")
        self.services.tally("empty writes", not triples)
        self._compared_up_to = len(self._edges)
        for triple in triples:
            record = trace_record(triple.text, events)
            if triple.since or triple.until:  # any of the events may have given the date
                record = replace(record, origins=(*{}.fromkeys([*record.origins, *(e.id for e in events)]),))
            if self._repeated_edge(triple, record) is not None:
                self._supersede_by_new_edges()  # one of them may end the edge that this would repeat
            self._add(triple, record)
        self._supersede_by_new_edges()

    def end_conversation(self) -> None:
        self.process_queue()

    def forget(self, event_id: str) -> None:
        """What a deleted edge had superseded holds again, unless a still later edge superseded that one."""
        super().forget(event_id)
        self._edges = [self._edges[index] for index in self._index.forget(event_id)]
        kept = set(self._edges)
        for edge in self._edges:
            while edge.superseded_by and edge.superseded_by not in kept:
                edge.superseded_by = edge.superseded_by.superseded_by

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        return fit_notes(
            [*map(self._record, self._search(query)[: self.k])], query, max_tokens, self.services
        )

    def contents(self) -> list[Note]:
        return [self._record(index).note() for index in range(len(self._edges))] + super().contents()

    def rank(self, query: Query, count: int) -> list[str]:
        return first_sources(map(self._record, self._search(query)), count)

    def _extract(self, text: str) -> list[prompts.Triple]:
        """The model has room for twice the text, since each line repeats its subject.

        A huge message gets no more than a usual batch, or the reply could overflow the model's context.
        """
        usual = max(self.every or self.services.budget.window // 2, _MIN_BATCH_TOKENS)
        room = 2 * min(self.services.count(text), usual) + 16
        reply = self.services.fill(prompts.for_extraction(text), room, prompts.TRIPLES)
        triples = []
        for line, _ in groupby(whole_lines(reply)):
            is_example = line in prompts.EXAMPLE_LINES and line.split(" | ")[2] not in text
            if line.lower().strip(".") == prompts.NOTHING or is_example:
                continue
            if triple := prompts.parse_triple(line):
                triples.append(triple)
            else:
                self._reject(line)
        years = {int(year) for year in re.findall(r"\b\d{4}\b", text)}

        def supported(day: date | None) -> date | None:
            """A date is made up unless the text, with its time stamps, has that year or one next to it."""
            return day if day and years & {day.year - 1, day.year, day.year + 1} else None

        return [each._replace(since=supported(each.since), until=supported(each.until)) for each in triples]

    def _repeated_edge(self, triple: prompts.Triple, record: Record) -> int | None:
        wording, day = wording_of(triple.text), record.time and record.time.date()
        for index, edge in enumerate(self._edges):
            same = edge.wording == wording and triple.since in (None, edge.since)
            if same and edge.is_open(day) and self._index.records[index].user == record.user:
                return index
        return None

    def _add(self, triple: prompts.Triple, record: Record) -> None:
        learnt = record.time.date() if record.time else None
        if (index := self._repeated_edge(triple, record)) is not None:
            edge, old = self._edges[index], self._index.records[index]
            sources, origins = old.sources + record.sources, old.origins + record.origins
            self._index.records[index] = replace(old, sources=(*{}.fromkeys(sources),), origins=origins)
            edge.until = triple.until or edge.until
            if learnt and learnt not in (edge.learnt, *edge.repeated):
                edge.repeated.append(learnt)
            return
        names = entity(triple.subject), entity(triple.object), wording_of(triple.text)
        self._edges.append(Edge(*names, triple.since, triple.until, learnt))
        self._index.add(record)
        self.services.log("add", record.text)
        self.services.tally("facts written")

    def _supersede_by_new_edges(self) -> None:
        self._index.flush()
        for index in range(self._compared_up_to, len(self._edges)):
            self._supersede(index)
        self._compared_up_to = len(self._edges)

    def _supersede(self, index: int) -> None:
        """Asks the model which of the subject's older facts this one contradicts, and ends the earlier."""
        new, record = self._edges[index], self._index.records[index]
        older = {
            other
            for other, edge in enumerate(self._edges[:index])
            if edge.subject == new.subject
            and edge.is_open(new.learnt)
            and self._index.records[other].user == record.user
        }
        if not older or not new.is_open(new.learnt):
            return
        matches = best_first(self._index.scores(Query(record.text, user=record.user)))
        for other in sorted([other for other in matches if other in older][: self.compared]):
            if not self._contradicts(self._index.records[other].text, record.text):
                continue
            old = self._edges[other]
            told_late = new.since and old.start and new.since < old.start
            ended, later = (index, other) if told_late else (other, index)
            self._edges[ended].superseded_by = self._edges[later]
            self._edges[later].since = self._edges[later].start
            self.services.log("supersede", self._record(ended).text, f"by {self._record(later).text}")
            self.services.tally("facts superseded")

    def _contradicts(self, old: str, new: str) -> bool:
        reply = self.services.fill(prompts.for_superseding(old, new), _VERDICT_TOKENS, prompts.VERDICT).text
        if (verdict := prompts.parse_verdict(reply)) is None:
            self._reject(reply)
        return bool(verdict)

    def _search(self, query: Query) -> list[int]:
        """Alternates between the best edge near the question's entities, with its path, and any best."""
        period, records = named_period(query.text, query.time), self._index.records
        visible = {i: edge for i, edge in enumerate(self._edges) if query.may_see(records[i].user)}
        valid = {
            index: edge
            for index, edge in visible.items()
            if (edge.held_during(period) if period else edge.holds(query.time))
        }
        names = possible_names(query.text)
        if query.role and names & _FIRST_PERSON:
            names |= {entity(name) for name in (query.role, query.user) if name}
        paths, matches = shortest_paths(valid, names, self.hops), best_first(self._index.scores(query))
        # An edge that did not hold at the time asked falls behind twice as many, and behind its successor.
        place = {index: rank if index in valid else 2 * rank + 0.5 for rank, index in enumerate(matches, 1)}
        valid_index = {edge: index for index, edge in valid.items()}

        def with_successor(index: int) -> list[int]:
            edge = visible[index]
            while edge not in valid_index and edge.superseded_by:
                edge = edge.superseded_by
            return [valid_index.get(edge, index), index]

        near = (paths[index] for index in sorted(paths, key=lambda index: place.get(index, math.inf)))
        best = map(with_successor, sorted(place, key=place.__getitem__))
        turns = zip_longest(near, best, fillvalue=list[int]())
        return [*dict.fromkeys(index for turn in turns for indices in turn for index in indices)]

    def _record(self, index: int) -> Record:
        record = self._index.records[index]
        return replace(record, text=f"{record.text}{self._edges[index].validity()}.")

    def _reject(self, text: str) -> None:
        self.services.log("rejected", text, "it is not in the form that was asked for")
        self.services.tally(PARSE_FAILURES, fault=True)
