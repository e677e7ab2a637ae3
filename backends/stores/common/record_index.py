"""Records with a search index: BM25, embeddings, or both fused by reciprocal rank."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np

from memhorizon.backends.stores.common import ranking
from memhorizon.backends.stores.common.bm25 import GrowingIndex
from memhorizon.backends.stores.common.records import Record
from memhorizon.core.store import Query, Services

Search: TypeAlias = Literal["bm25", "embedding", "fused"]  # fused is hybrid search

DEFAULT_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BM25_INSTEAD = "searches by BM25 alone, since embedding_model cannot read the question's script"
_Hits: TypeAlias = Iterator[tuple[int, float]]  # records with their scores, best first
_RRF_OFFSET = 60  # the usual constant of reciprocal rank fusion


@dataclass
class RecordIndex:
    """A record is known by its place in `records`. It can be found after the next `flush`."""

    search: Search
    embedding_model: str
    services: Services
    records: list[Record] = field(default_factory=list)

    _unindexed: list[str] = field(default_factory=list)
    _vocabulary: dict[str, int] = field(default_factory=dict)
    _word_ids: list[list[int]] = field(default_factory=list)
    _bm25: GrowingIndex = field(default_factory=GrowingIndex)
    _vectors: np.ndarray | None = None

    def add(self, record: Record, indexed_text: str | None = None) -> None:
        """By default the speaker is indexed with the text. A date's numbers would match a question's."""
        self.records.append(record)
        self._unindexed.append(record.note("").text if indexed_text is None else indexed_text)

    def flush(self) -> None:
        texts, self._unindexed = self._unindexed, []
        if texts and self.search != "embedding":
            self._index_words(ranking.bm25_tokenize(texts))
        if texts and self.search != "bm25":
            vectors = self.services.embed_documents(self.embedding_model, texts).numpy()
            self._vectors = np.concatenate([vectors] if self._vectors is None else [self._vectors, vectors])

    def forget(self, event_id: str) -> list[int]:
        """Drops the records that came from the event. Returns the places that the others had."""
        self.flush()
        keep = [index for index, record in enumerate(self.records) if not record.came_from(event_id)]
        self.records = [self.records[index] for index in keep]
        self._vectors = None if self._vectors is None else self._vectors[keep]
        words, word_ids = list(self._vocabulary), self._word_ids
        self._vocabulary, self._word_ids, self._bm25 = {}, [], GrowingIndex()
        self._index_words([[words[i] for i in word_ids[index]] for index in keep if word_ids])
        return keep

    def scores(self, query: Query, best: int | None = None) -> dict[int, float]:
        """Scores the records that match and that the user may see. Of equals, the newer comes first.

        With `best`, any but so many of the best may be left out.
        """
        scores: dict[int, float] = defaultdict(float)
        is_fused = self.search == "fused"
        for hits in self._hits(query.text):
            visible = (hit for hit in hits if query.may_see(self.records[hit[0]].user))
            for rank, (index, score) in enumerate(islice(visible, None if is_fused else best), 1):
                scores[index] += 1 / (_RRF_OFFSET + rank) if is_fused else score
        return dict(scores)

    def _index_words(self, records: list[list[str]]) -> None:
        vocabulary = self._vocabulary
        for words in records:
            self._word_ids.append([vocabulary.setdefault(word, len(vocabulary)) for word in words])
            self._bm25.add(self._word_ids[-1])

    def _hits(self, text: str) -> list[_Hits]:
        """Returns each search's hits. BM25 stands in for a model that cannot read the text."""
        if self.search == "bm25" or self.services.can_embed(self.embedding_model, text):
            return [self._bm25_hits(text), self._embedding_hits(text)]
        self.services.tally(BM25_INSTEAD, fault=True)
        if self.search == "fused":
            return [self._bm25_hits(text)]
        scores = ranking.bm25_scores(text, [record.note("").text for record in self.records])
        return [((index, float(scores[index])) for index in ranking.rank_nonzero(scores))]

    def _bm25_hits(self, text: str) -> _Hits:
        if self._vocabulary:
            (words,) = ranking.bm25_tokenize([text])
            scores = self._bm25.scores([self._vocabulary[word] for word in words if word in self._vocabulary])
            yield from ((index, float(scores[index])) for index in ranking.rank_nonzero(scores))

    def _embedding_hits(self, text: str) -> _Hits:
        if self._vectors is not None:
            scores = self._vectors @ self.services.embed_queries(self.embedding_model, [text]).numpy()[0]
            yield from ((index, float(scores[index])) for index in ranking.rank_all(scores))


def best_first(scores: dict[int, float]) -> list[int]:
    return sorted(scores, key=lambda index: -scores[index])
