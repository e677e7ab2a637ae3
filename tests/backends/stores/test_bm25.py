import random

import bm25s
import pytest

from memhorizon.backends.stores.common.bm25 import GrowingIndex


def test_an_index_that_grows_scores_as_bm25s_does_at_every_size():
    rng, index, documents = random.Random(0), GrowingIndex(), []
    for size in range(1, 40):
        documents.append(
            [rng.randrange(min(size, 12)) for _ in range(rng.choice([0, 1, 5, 30]) or size == 1)]
        )
        index.add(documents[-1])
        known = sorted({word for document in documents for word in document})
        query = rng.choices(known, k=4)
        theirs = bm25s.BM25()
        theirs.index(
            [[str(word) for word in each] for each in documents],
            create_empty_token=False,
            show_progress=False,
        )
        assert index.scores(query) == pytest.approx(
            theirs.get_scores([str(word) for word in query]), rel=1e-5
        )
