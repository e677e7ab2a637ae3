"""The tables that the GPU's kernel reads show the keys that the plain definition of a window does."""

import random

import pytest
import torch

from memhorizon.backends.engine.attention.decode_batch import BatchCache, DecodeStep
from memhorizon.backends.engine.attention.key_ranges import KeyRanges, QueryRanges
from memhorizon.backends.engine.attention.mask import Span, TreeMask
from memhorizon.backends.engine.compression.quantized_cache import QuantizedCache, QuantizingPass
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
            skipped = range(query.skip_start, query.skip_end)
            path = {i: at for i, (at, end) in enumerate(keys) if query.own < end and i not in skipped}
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
        masks.append(TreeMask(ProbeTree(trunk, probes), filled(engine, rng)))
    rows = (row for mask in masks for row in mask.visible(Span(slice(None), slice(None)), sliding_window))
    joined = KeyRanges.joined([mask.ranges(sliding_window) for mask in masks])
    assert list(seen_keys(joined)) == [row.nonzero().flatten().tolist() for row in rows]


@pytest.mark.parametrize("sliding_window", [None, 7])
@pytest.mark.parametrize("seed", range(40))
def test_a_query_sees_a_group_quantised_once_the_residual_follows_it(engine, seed, sliding_window):
    rng = random.Random(seed)
    window, sinks, group, residual = (rng.choice(each) for each in ([12, 30], [0, 3], [4, 16], [0, 5]))
    cache = QuantizedCache(window, sinks, bits=2, group=group, residual=residual)
    engine.prefill(cache, tiny.ids(length := rng.choice([0, 1, 9, 40])))
    forks = [150, rng.randrange(2, 150), 1]  # the latest comes first in the tree
    probes = [Probe(tuple(tiny.ids(6, n)), ((1,),), 150 - fork) for n, fork in enumerate(forks)]
    mask = QuantizingPass(cache, ProbeTree(tiny.ids(150), probes)).mask
    copies = cache.first_exact + (len(mask.key_positions) - len(cache.positions) - 18)

    expected = []
    for fork, depth in [(n, 0) for n in range(150)] + [(fork, n) for fork in forks for n in range(6)]:
        view = list(range(length + fork + depth + 1))
        while len(view) > window:
            del view[sinks]
        exact_from = sinks + max(0, length + fork - sinks - residual) // group * group
        expected.append([(at, sinks <= at < exact_from) for at in view[-(sliding_window or len(view)) :]])

    def described(rows):
        return [sorted((int(mask.key_positions[i]), sinks <= i < copies) for i in row) for row in rows]

    spans = mask.spans(torch.device("cpu"), sliding_window, may_be_causal=True)
    index = torch.arange(len(mask.key_positions))
    by_span = (index[span.keys][row].tolist() for span in spans for row in mask.visible(span, sliding_window))
    assert described(by_span) == described(seen_keys(mask.ranges(sliding_window))) == expected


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
