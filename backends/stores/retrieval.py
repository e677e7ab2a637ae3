"""A search index over everything that the stream has said."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.registry import store
from memhorizon.core.sentences import sentences
from memhorizon.core.store import Note, Query, Store
from memhorizon.core.transcript import quoted

_FUSION_OFFSET = 60  # the usual constant of reciprocal rank fusion


@store("retrieval")
@dataclass
class Retrieval(Store):
    """Indexes every sentence, and returns the `k` that best match the question.

    `search` is BM25, the cosine of embeddings, or both fused by reciprocal rank. `order` says which
    record stands next to the question: the best match, or the newest.
    """

    k: int = 4
    search: Literal["bm25", "embedding", "fused"] = "bm25"
    order: Literal["best_last", "newest_last"] = "best_last"
    embedding_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    record_chars: int = 240  # a longer sentence becomes several records

    _records: list[Note] = field(default_factory=list, init=False)
    _unindexed: list[str] = field(default_factory=list, init=False)
    _vocabulary: dict[str, int] = field(default_factory=dict, init=False)
    _terms: list[list[int]] = field(default_factory=list, init=False)
    _bm25: Any = field(default=None, init=False)
    _vectors: NDArray[np.float32] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        require(self.k >= 1, f"k is {self.k}; it must be 1 or more")
        require(self.record_chars >= 1, f"record_chars is {self.record_chars}; it must be 1 or more")

    def embedding_models(self) -> Sequence[str]:
        return () if self.search == "bm25" else (self.embedding_model,)

    def write(self, event: Event) -> None:
        for sentence in sentences(event.text):
            for text in textwrap.wrap(sentence.strip(), self.record_chars):
                self._records.append(Note(quoted(event, text), (event.id,)))
                # A date's numbers would match those of a question, so only the speaker is searched with it.
                self._unindexed.append(quoted(replace(event, time=None), text))

    def flush(self) -> None:
        texts, self._unindexed = self._unindexed, []
        if texts and self.search != "embedding":
            self._index_words(texts)
        if texts and self.search != "bm25":
            vectors = self.services.embed(self.embedding_model, texts).numpy()
            self._vectors = np.concatenate([vectors] if self._vectors is None else [self._vectors, vectors])

    def fork(self) -> Self:
        return self

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        chosen: list[int] = []
        for index in self._matches(query)[: self.k]:
            cost = self.services.count(self._records[index].text)
            # The best record is returned even if it is too long, and the harness cuts it.
            if cost <= max_tokens or not chosen:
                chosen.append(index)
                max_tokens -= cost
        return [
            self._records[index] for index in (chosen[::-1] if self.order == "best_last" else sorted(chosen))
        ]

    def contents(self) -> list[Note]:
        return self._records

    def rank(self, query: Query, count: int) -> list[str]:
        """An event ranks by its best record. Those that match nothing follow, newest first."""
        order = [*self._matches(query), *reversed(range(len(self._records)))]
        return list(dict.fromkeys(self._records[index].sources[0] for index in order))[:count]

    def _matches(self, query: Query) -> list[int]:
        votes: Counter[int] = Counter()
        for ranking in (self._by_words(query.text), self._by_meaning(query.text)):
            votes.update({index: 1 / (_FUSION_OFFSET + rank) for rank, index in enumerate(ranking, 1)})
        return [index for index, _ in votes.most_common()]

    def _index_words(self, texts: list[str]) -> None:
        import bm25s

        for words in _words(texts):
            self._terms.append([self._vocabulary.setdefault(word, len(self._vocabulary)) for word in words])
        if self._vocabulary:
            # bm25s cannot add to an index, so it is rebuilt from the kept terms.
            self._bm25 = bm25s.BM25()
            self._bm25.index((self._terms, self._vocabulary), create_empty_token=False, show_progress=False)

    def _by_words(self, text: str) -> list[int]:
        if self._bm25 is None:
            return []
        terms = [self._vocabulary[word] for word in _words([text])[0] if word in self._vocabulary]
        scores = self._bm25.get_scores(terms) if terms else np.zeros(0)
        return _best_first(scores)[: np.count_nonzero(scores)]

    def _by_meaning(self, text: str) -> list[int]:
        if self._vectors is None:
            return []
        return _best_first(self._vectors @ self.services.embed(self.embedding_model, [text]).numpy()[0])


def _words(texts: list[str]) -> list[list[str]]:
    import bm25s

    words: list[list[str]] = bm25s.tokenize(
        texts, token_pattern=r"\w+", return_ids=False, show_progress=False
    )
    return words


def _best_first(scores: NDArray[np.floating[Any]]) -> list[int]:
    """Among equals, the newer record comes first."""
    return [int(index) for index in np.argsort(scores, kind="stable")[::-1]]
