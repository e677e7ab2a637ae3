"""However a pass is cut up or fused, it gives the losses of the token-by-token loop."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from transformers import LlamaConfig

from memhorizon import stream_losses
from memhorizon.backends.contexts.attention_sinks import Sinks
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.engine.attention import mask as attention_mask
from memhorizon.backends.engine.factory import build_engine, max_chunk
from memhorizon.backends.models.lora import apply_lora
from memhorizon.core.engine import Probe
from tests import reference, tiny

W = 16


@pytest.fixture
def small_spans(monkeypatch):
    monkeypatch.setitem(attention_mask._MIN_SPAN_ROWS, "cpu", 3)
    monkeypatch.setattr(attention_mask, "LARGEST_MASK", 0)


@pytest.mark.usefixtures("small_spans")
@pytest.mark.parametrize("family", [tiny.case(family) for family in tiny.FAMILIES])
@pytest.mark.parametrize("name", ["sinks", "dense"])
def test_short_spans_and_spans_without_a_mask(family, name):
    model, ids = tiny.model(family), tiny.ids(70)
    probe = Probe((5, 6, 7, 8), ((1, 2, 3), (4,)))

    def plain(tokens):
        if name == "dense":
            return reference.stock_losses(model, tokens)
        return reference.loop_losses(model, tokens, W, 4)

    context = Dense() if name == "dense" else Sinks()
    engine = build_engine(model, 40, packed=True)
    assert context.open(engine, W).losses(ids)[1:] == pytest.approx(plain(ids).tolist(), abs=1e-3)
    assert engine.keys_attended == (69 if name == "dense" else W)

    (scores,) = context.open(engine, W).score_segments([(ids[:55], [probe])])
    expected = [-plain([*ids[:55], *probe.prompt, *o])[-len(o) :].sum().item() for o in probe.options]
    assert scores == pytest.approx(expected, abs=1e-3)


def test_an_adapter_reaches_fused_layers():
    model, ids = tiny.model(), tiny.ids(30)
    layer, down, up = "model.layers.1.mlp.up_proj", torch.randn(2, 32), torch.randn(48, 2)
    engine = build_engine(model, packed=True)
    with apply_lora({f"{layer}.down": down, f"{layer}.up": up}, engine.model):
        adapted = Dense().open(engine, W).losses(ids)[1:]
    without = Dense().open(engine, W).losses(ids)[1:]

    assert without == pytest.approx(reference.stock_losses(model, ids).tolist(), abs=1e-3)
    model.get_submodule(layer).weight.data += up @ down
    assert adapted == pytest.approx(reference.stock_losses(model, ids).tolist(), abs=1e-3)


def test_threads_that_share_an_engine_get_their_own_losses():
    model, streams = tiny.model(), [tiny.ids(200, seed) for seed in range(4)]
    engine = build_engine(model, 4)
    with ThreadPoolExecutor(len(streams)) as pool:
        found = list(pool.map(lambda ids: Dense().open(engine, W).losses(ids)[1:], streams))
    for losses, ids in zip(found, streams, strict=True):
        assert losses == pytest.approx(reference.stock_losses(model, ids).tolist(), abs=1e-3)


def test_an_adapter_does_not_reach_the_passes_of_another_thread():
    model, ids, layer = tiny.model(), tiny.ids(30), "model.layers.1.mlp.up_proj"
    engine, adapter = (
        build_engine(model),
        {f"{layer}.down": torch.randn(2, 32), f"{layer}.up": torch.randn(48, 2)},
    )
    with apply_lora(adapter, engine.model), ThreadPoolExecutor(1) as pool:
        found = pool.submit(Dense().open(engine, W).losses, ids).result()
    assert found[1:] == pytest.approx(reference.stock_losses(model, ids).tolist(), abs=1e-3)


def test_a_long_stream_leaves_the_model_as_it_was():
    model, ids = tiny.model(), tiny.ids(2100)
    found = stream_losses(model, ids, "dense")
    torch.testing.assert_close(found, reference.stock_losses(model, ids), atol=2e-3, rtol=0)
    assert type(model.lm_head) is torch.nn.Linear


def test_a_pass_shrinks_with_free_memory():
    config = LlamaConfig(hidden_size=4096, intermediate_size=14336)  # 151,552 bytes a token in bfloat16
    assert [max_chunk(free, config, 2) for free in (0, 2**28, 2**30, 2**36)] == [64, 256, 1024, 4096]


def test_bfloat16_stays_near_float32():
    model, ids = tiny.model(initializer_range=0.1), tiny.ids(70)
    expected = reference.loop_losses(model, ids, W, 4)
    found = stream_losses(model.bfloat16(), ids, "sinks", W)
    assert 0 < (found - expected).abs().max() < 0.05
