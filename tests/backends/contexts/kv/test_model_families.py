"""The methods on models with soft caps, sink logits, MLA, and RoPE that is interleaved or absent."""

from dataclasses import dataclass

import pytest
import torch

from memhorizon import Eviction, HeadEviction, InputError
from memhorizon.backends.contexts.attention_sinks import Sinks
from memhorizon.backends.contexts.kv.expected_attention import ExpectedAttention
from memhorizon.backends.contexts.kv.infllm import InfLLM
from memhorizon.backends.contexts.kv.kivi import KIVI
from memhorizon.backends.engine.factory import build_engine, check_context
from memhorizon.backends.footprint import payload_bytes
from memhorizon.tasks.planning.window_fit import cache_shape
from tests import families, reference, tiny

W, LAYOUT = 24, (9, 3, 2)
UNSIZED = ("deepseek_v2", "deepseek_v3", "minicpm3", "gemma4_text")


@pytest.fixture(scope="module", params=families.cases(families.ATTENTION))
def family(request):
    model = families.model(request.param)
    return request.param, model, build_engine(model, 7)


def test_a_policy_sees_the_stock_models_attention(family):
    (_, model, engine), ids, seen = family, tiny.ids(W), []

    @dataclass
    class Spy(HeadEviction):
        needs_attention = True

        def needs_queries(self):
            return 3

        def score(self, layer):
            seen.append(layer)
            return layer.attention

    Spy(*LAYOUT).open(engine, W).losses(ids)
    with torch.no_grad():
        stock = model(torch.tensor([ids[:-1]]), output_attentions=True, use_cache=False).attentions
    for layer, weights in zip(seen, stock, strict=True):
        weights = weights[0].unflatten(0, (len(layer.keys), -1))
        torch.testing.assert_close(layer.weights(), weights[:, :, -3:], atol=1e-4, rtol=0)
        torch.testing.assert_close(layer.attention[:, 2:], weights.sum(2).mean(1)[:, 2:], atol=1e-3, rtol=0)


def test_heads_that_all_choose_alike_equal_slots_of_whole_tokens(family):
    @dataclass
    class Newest(Eviction):
        def score(self, block):
            return torch.zeros(len(block.tokens))

    @dataclass
    class NewestInEachHead(HeadEviction):
        def score(self, layer):
            return torch.zeros(layer.keys.shape[:2])

    whole, by_head = (c(*LAYOUT).open(family[2], W).losses(tiny.ids(50)) for c in (Newest, NewestInEachHead))
    assert by_head[1:] == pytest.approx(whole[1:], abs=1e-3)


def test_eight_bits_are_close_to_sinks_and_two_are_not(family):
    contexts = Sinks(2), KIVI(8, 4, 5, 2), KIVI(2, 4, 5, 2)
    exact, fine, coarse = (torch.tensor(c.open(family[2], W).losses(tiny.ids(50))[1:]) for c in contexts)
    assert 0 < (fine - exact).abs().median() < (coarse - exact).abs().median() / 10


def test_infllm_is_the_stock_model_until_its_window_fills(family):
    (_, model, engine), ids = family, tiny.ids(50)
    losses = InfLLM(*LAYOUT).open(engine, W).losses(ids)
    assert losses[1:W] == pytest.approx(reference.stock_losses(model, ids[:W]).tolist(), abs=1e-3)
    assert torch.tensor(losses[W:]).isfinite().all()


def test_the_plan_knows_a_caches_size_or_refuses(family):
    (name, model, engine), context = family, ExpectedAttention()
    view = context.open(engine, 100)
    view.losses(tiny.ids(111))
    if name in UNSIZED:
        with pytest.raises(InputError, match="fit_window needs a model"):
            cache_shape(model.config, "float32")
    else:
        planned = context.state_bytes(cache_shape(model.config, "float32"), 100, 0)
        assert 0.95 * planned < payload_bytes(view) <= planned


@pytest.mark.parametrize("context", [KIVI(), InfLLM(), ExpectedAttention()], ids=repr)
def test_a_model_with_a_recurrent_state_is_refused(context):
    with pytest.raises(InputError, match="recurrent layers"):
        check_context(families.config("qwen3_5_text"), context, 256)
