"""BM25 search in any script."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhorizon.core.text.words import search_terms

Scores: TypeAlias = NDArray[np.floating[Any]]


def bm25_tokenize(texts: list[str]) -> list[list[str]]:
    from bm25s.stopwords import STOPWORDS_EN

    stop_words = frozenset(STOPWORDS_EN)
    return [[term for term in search_terms(text) if term not in stop_words] for text in texts]


def bm25_index(corpus: object) -> Any:
    import bm25s

    index = bm25s.BM25()
    index.index(corpus, create_empty_token=False, show_progress=False)
    return index


def bm25_scores(query: str, texts: list[str]) -> Scores:
    """Scores the texts without keeping an index, for stores that are small or count every byte."""
    query_words, *documents = bm25_tokenize([query, *texts])
    vocabulary = set().union(*documents)
    known = [word for word in query_words if word in vocabulary]
    return bm25_index(documents).get_scores(known) if known else np.zeros(len(texts))


def rank_all(scores: Scores) -> list[int]:
    """Returns the indices, best first. Among equals, the newer comes first."""
    ranked: list[int] = np.argsort(scores, kind="stable")[::-1].tolist()
    return ranked


def rank_nonzero(scores: Scores) -> list[int]:
    return rank_all(scores)[: np.count_nonzero(scores)]
