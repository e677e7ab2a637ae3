"""The passes, batch sizes and host syncs of the GPU path, counted on the `meta` device."""

import pytest
import torch

from benchmarks.engine.decoding import replies
from memhorizon.backends.contexts.attention_sinks import Sinks
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.contexts.recompute import Recompute
from memhorizon.core.engine import Probe, Request
from tests import tiny
from tests.device_calls import device_calls, engine_without_values

PROBE = Probe((1,) * 32, ((2, 3), (4, 5)))


@pytest.fixture(scope="module")
def engine():
    return engine_without_values(tiny.model(max_position_embeddings=2**18).bfloat16())


def test_the_counter_sees_syncs(engine):
    with device_calls(engine) as calls:
        int(torch.ones(3).to("meta").sum())
        torch.tensor([1], device="meta").tolist()
    assert calls.syncs == 4


@pytest.mark.parametrize("tokens", [4096, 16384])
def test_a_stream_of_any_length_waits_once(engine, tokens):
    with device_calls(engine) as calls:
        Sinks().open(engine, 2048).losses([1] * (tokens + 1))
    assert (calls.passes, calls.syncs) == ([4096] * (tokens // 4096), 1)


def test_short_windows_share_passes(engine):
    with device_calls(engine) as calls:
        Recompute(stride=256).open(engine, 256).losses(tiny.ids(32 * 256 + 1))
    assert sum(calls.passes) <= 32 * 256 and len(calls.passes) <= 4 and calls.syncs == 1


def test_the_probes_of_many_streams_wait_once(engine):
    requests = [Request(engine.start(128, 4), [seed, *tiny.ids(300)], probes=[PROBE]) for seed in range(24)]
    with device_calls(engine) as calls:
        engine.run(requests)
    assert len(calls.passes) <= 3 and calls.syncs == 1


def test_a_decoding_step_takes_the_same_kernels_and_one_sync_for_any_batch(engine):
    def eight_more_steps(count):
        totals = []
        for tokens in (2, 10):
            with device_calls(engine) as calls:
                replies(engine, count, 8, tokens, together=True)
            totals.append((len(calls.passes), calls.kernels, calls.syncs))
        assert calls.passes[-1] == count
        return [long - short for short, long in zip(*totals, strict=True)]

    passes, kernels, syncs = eight_more_steps(64)
    assert (passes, syncs) == (8, 8) and kernels <= 1.05 * eight_more_steps(2)[1]


def test_the_masks_of_dense_grow_only_linearly(engine):
    sizes = []
    for tokens in (2**14, 2**16):
        with device_calls(engine) as calls:
            Dense().open(engine, 1).score_segments([([1] * (tokens + 100), [PROBE])])
        sizes.append(calls.largest_mask)
    assert 0 < sizes[1] <= 4 * sizes[0] and sizes[1] < 64 * 2**16
