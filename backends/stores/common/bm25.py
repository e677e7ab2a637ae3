"""A BM25 index that takes one document at a time. bm25s must build its own anew for each."""

from array import array
from collections import Counter
from collections.abc import Sequence

import numpy as np

from memhorizon.backends.stores.common.ranking import Scores

_K1, _B = 1.5, 0.75  # as in bm25s, whose Lucene variant this is


class GrowingIndex:
    """Words are numbers from 0 up, and a document is known by its place."""

    def __init__(self) -> None:
        self._postings: list[array[int]] = []  # for each word, a document and the word's count there, in turn
        self._lengths = array("i")

    def add(self, words: Sequence[int]) -> None:
        self._postings += [array("i") for _ in range(len(self._postings), max(words, default=-1) + 1)]
        for word, count in Counter(words).items():
            self._postings[word].extend((len(self._lengths), count))
        self._lengths.append(len(words))

    def scores(self, words: Sequence[int]) -> Scores:
        lengths = np.array(self._lengths)
        scores = np.zeros(len(lengths), np.float32)
        for word in words:
            documents, counts = np.array(self._postings[word]).reshape(-1, 2).T
            idf = np.log1p((len(lengths) - len(documents) + 0.5) / (len(documents) + 0.5))
            damping = _K1 * (1 - _B + _B * lengths[documents] / lengths.mean())
            scores[documents] += (idf * counts / (counts + damping)).astype(np.float32)
        return scores
