"""The tables that the GPU's kernel reads show the keys that the plain definition of a window does."""

import random

import pytest
import torch

from memhorizon.backends.engine.attention.decode_batch import BatchCache, DecodeStep
from memhorizon.backends.engine.attention.key_ranges import KeyRanges, QueryRanges
from memhorizon.backends.engine.attention.mask import AttentionMask, Span
from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.engine.probe_tree import ProbeTree
from memhorizon.core.engine import Probe
from tests import tiny

SETTINGS = [(12, 0), (12, 3), (20, 1), (None, 0), (None, 2)]


@pytest.fixture(scope="module")
def engine():
    return build_engine(tiny.model())


def filled(engine, rng):
    cache = engine.start(*rng.choice(SETTINGS))
    engine.prefill(cache, tiny.ids(rng.choice([1, 9, 40])))
    return cache


def seen_keys(ranges):
    """Reads the tables as the kernel does, and yields the indices of each query's keys."""
    queries = iter(ranges.queries.tolist())
    for count, first_key in ranges.streams:
        for query in (QueryRanges(*next(queries)) for _ in range(count)):
            keys = ranges.keys[first_key : first_key + query.own + 1].tolist()
            path = {index: position for index, (position, end) in enumerate(keys) if query.own < end}
            sinks = [
                i for i, at in path.items() if i < query.sink_end and query.oldest_sink <= at < query.sinks
            ]
            recent = [i for i, at in path.items() if i >= query.first and at >= query.oldest]
            assert set(range(query.first, query.unmasked_end)) <= set(recent)
            yield sinks + recent


@pytest.mark.parametrize("sliding_window", [None, 7])
@pytest.mark.parametrize("seed", range(15))
def test_packed_trees(engine, seed, sliding_window):
    rng, masks = random.Random(seed), []
    for _ in range(3):
        trunk = tiny.ids(rng.choice([0, 2, 30]))
        probes = [
            Probe(
                tuple(tiny.ids(15, n)), ((1, 2), (3, 4)), rng.randint(0, len(trunk)), range(rng.randrange(5))
            )
            for n in range(2)
        ]
        masks.append(AttentionMask(ProbeTree(trunk, probes), filled(engine, rng)))
    rows = (row for mask in masks for row in mask.visible(Span(slice(None), slice(None)), sliding_window))
    joined = KeyRanges.joined([mask.ranges(sliding_window) for mask in masks])
    assert list(seen_keys(joined)) == [row.nonzero().flatten().tolist() for row in rows]


@pytest.mark.parametrize("sliding_window", [None, 7])
@pytest.mark.parametrize("seed", range(10))
@torch.inference_mode()
def test_a_decoding_batch(engine, seed, sliding_window):
    rng = random.Random(seed)
    caches, sizes = [filled(engine, rng) for _ in range(4)], [3, 0, 1, 40]
    expected = []
    for cache, size in zip(caches, sizes, strict=True):
        for position in range(cache.length, cache.length + size):
            view = list(range(position + 1))
            while len(view) > (cache.window or len(view)):
                del view[cache.sinks]
            expected.append(view[-(sliding_window or len(view)) :])
    batch = BatchCache(caches)
    ranges = DecodeStep(batch, sizes).ranges(sliding_window)
    rows = [row for row, size in enumerate(sizes) for _ in range(size)]
    found = [batch.positions[row, keys].tolist() for row, keys in zip(rows, seen_keys(ranges), strict=True)]
    assert found == expected
