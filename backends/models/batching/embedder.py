"""An embedder that computes equal calls once for all the jobs of a bundle."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from memhorizon.backends.models.embedder import Embedder, Encoded, Side


@dataclass(frozen=True, kw_only=True)
class SharedEmbedder(Embedder):
    """Each store is still charged the tokens and the time of its call."""

    results: dict[Hashable, Encoded]

    def embed(self, name: str, texts: Sequence[str], side: Side = None) -> Encoded:
        return self._once((self.files.get(name), side, *texts), partial(super().embed, name, texts, side))

    def encode_pairs(self, name: str, pairs: Sequence[tuple[str, str]]) -> Encoded:
        key = self.files.get(name), "pairs", *map(tuple, pairs)
        return self._once(key, partial(super().encode_pairs, name, pairs))

    def score_pairs(self, name: str, pairs: Sequence[tuple[str, str]]) -> Encoded:
        key = self.files.get(name), "scores", *map(tuple, pairs)
        return self._once(key, partial(super().score_pairs, name, pairs))

    def _once(self, key: Hashable, compute: Callable[[], Encoded]) -> Encoded:
        if known := self.results.get(key):
            return known._replace(outputs=known.outputs.clone())  # a store may change its copy
        start = time.perf_counter()
        encoded = compute()
        seconds = time.perf_counter() - start
        self.results[key] = encoded._replace(outputs=encoded.outputs.clone(), saved_seconds=seconds)
        return encoded
