"""Each family of models against its stock self, and the refusal of those that our attention cannot run."""

import pytest
import torch

from memhorizon import InputError, stream_losses
from memhorizon.backends.contexts.attention_sinks import Sinks, Window
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.contexts.kv.kivi import KIVI
from memhorizon.backends.contexts.recurrent import RandomSlots
from memhorizon.backends.contexts.slot_policy import Eviction
from memhorizon.backends.engine.factory import build_engine, check_context
from memhorizon.backends.engine.model.backbone import Backbone
from memhorizon.backends.engine.streaming import StreamingEngine
from memhorizon.backends.footprint import payload_bytes
from memhorizon.core.engine import Probe
from tests import families, reference, tiny
from tests.backends.engine.test_transformers_engine import Recording, close
from tests.families import ATTENTION, CHANGING_ROPE, HYBRID, ORIGINAL, RECURRENT, cases

W, SINKS = 12, 2


@pytest.mark.parametrize("family", ["llama", "qwen2-sliding"])
def test_the_two_references_agree(family):
    model, ids = tiny.model(family), tiny.ids(20)
    close(reference.replayed_losses(model, ids, W, SINKS), reference.loop_losses(model, ids, W, SINKS))


@pytest.mark.parametrize("family", cases(ATTENTION, HYBRID, CHANGING_ROPE))
def test_losses_equal_the_stock_model_s(family):
    model, ids = families.model(family), tiny.ids(26)
    engine = build_engine(model, chunk=5, packed=True)
    assert isinstance(engine, StreamingEngine) == (family in ATTENTION)
    for context in (Window(), Sinks(SINKS)):
        check_context(model.config, context, W)
        expected = reference.replayed_losses(model, ids, W, context.reserved())
        close(context.open(engine, W).losses(ids)[1:], expected)
    assert engine.keys_attended == W
    short = ids[:ORIGINAL] if family in CHANGING_ROPE else ids
    close(Dense().open(engine, W).losses(short)[1:], reference.stock_losses(model, short))


@pytest.mark.parametrize("family", cases(ATTENTION, HYBRID, CHANGING_ROPE))
def test_probes_equal_the_stock_model_s_and_leave_no_trace(family):
    model, ids, written = families.model(family), tiny.ids(24), [5, 6, 7]
    engine, decoder = build_engine(model, chunk=8), Recording(written)
    view, prompt = Sinks(SINKS).open(engine, W), (1, 2, 3, 4, 8)
    view.append(ids[:18])
    probes = [Probe(prompt, decoder=decoder, limit=4, fixed=range(1, 4))]
    _, scores = view.score([*probes, Probe(prompt, (tuple(written), (9,)), fixed=range(1, 4))])

    asked = [*ids[:18], *prompt, *written]
    expected = reference.replayed_logits(model, asked, W, SINKS, free=range(19, 22))[-4:].log_softmax(-1)
    close(torch.stack(decoder.shown), expected)
    close(scores, [float(expected[range(3), written].sum()), float(expected[0, 9])])
    close(view.losses(ids[18:]), reference.replayed_losses(model, ids, W, SINKS)[17:])
    assert engine.keys_attended == W


@pytest.mark.parametrize("family", cases(["gemma3", "deepseek_v3", "cohere2"]))
def test_a_stream_stays_exact_at_a_position_that_float32_cannot_hold(family):
    engine, ids = build_engine(families.model(family)), tiny.ids(20)
    near, far = engine.start(W), engine.start(W)
    far.length = 10**9
    close(engine.prefill(far, ids[:-1], ids[1:]), engine.prefill(near, ids[:-1], ids[1:]))


@pytest.mark.parametrize("family", cases(["gemma2", "gemma3", "gpt_oss", "deepseek_v3", "qwen3_5_text"]))
def test_bfloat16_passes_the_checks_and_stays_near_float32(family):
    model, ids = families.model(family), tiny.ids(26)
    expected = stream_losses(model, ids, "sinks", W)
    assert 0 < (stream_losses(model.bfloat16(), ids, "sinks", W) - expected).abs().median() < 0.1


@pytest.mark.parametrize("family", ["llama", "gemma3", "cohere2"])
@torch.inference_mode()
def test_a_forward_pass_reads_nothing_back_from_the_device(family):
    class ValuesOnly:
        def attend(self, layer, query, key, value):
            return value.repeat_interleave(2, dim=1).transpose(1, 2)

    backbone = Backbone(families.model(family))
    backbone.model.to("meta")  # where reading any value raises
    logits = backbone.logits(backbone.forward([1, 2, 3], torch.tensor([7, 2, 3]), ValuesOnly()))
    assert (logits.shape, logits.device.type) == ((3, 97), "meta")


def sizes(engine, context, counts):
    view = context.open(engine, W)
    for count in counts:
        view.append(tiny.ids(count))
        view.flush()
        yield payload_bytes(view)


def test_a_hybrid_is_metered_by_its_keys_and_its_state_and_skips_no_token():
    engine = build_engine(families.model("qwen3_5_text"))
    keys, delta_rule, convolution = 2 * (W - 1) * 2 * 16, 4 * 8 * 8, (2 * 2 * 8 + 4 * 8) * 4
    short, long = sizes(engine, Sinks(), (30, 200))
    assert 4 * (keys + delta_rule + convolution) <= short == long < 4.4 * (keys + delta_rule + convolution)
    assert engine.receptive_field(engine.start(W)) is None


@pytest.mark.parametrize("family", cases(RECURRENT))
def test_a_recurrent_model_carries_its_state_and_attends_to_no_keys(family):
    model, ids = families.model(family), tiny.ids(3 * W)
    check_context(model.config, Sinks(), W)
    engine = build_engine(model, chunk=7)
    close(Sinks().open(engine, W).losses(ids)[1:], reference.stock_losses(model, ids))
    short, long = sizes(engine, Sinks(), (30, 60))
    assert 1000 < short == long
    assert engine.keys_attended == 0


@pytest.mark.parametrize(
    ("family", "context", "window", "reason"),
    [
        ("opt", Sinks(), W, "has no RoPE"),
        ("gpt_neox_japanese", Sinks(), W, "does not let us replace"),
        ("llama4_text", Window(), W, "chunked_attention layers"),
        ("recurrent_gemma", Window(), W, "cannot resume"),
        ("phi3/longrope", Sinks(), ORIGINAL + 1, "longer than the 16 tokens past which"),
        ("phi3/longrope", RandomSlots(), ORIGINAL, "KV cache, but .* past 16 tokens"),
        ("qwen3_5_text", RandomSlots(), W, "KV cache, but .* recurrent layers"),
        ("qwen3_5_text", KIVI(), 256, "KV cache, but .* recurrent layers"),
        ("mamba", RandomSlots(), W, "KV cache, but .* recurrent layers"),
    ],
)
def test_the_configuration_is_enough_to_refuse(family, context, window, reason):
    with pytest.raises(InputError, match=reason):
        check_context(families.config(family), context, window)


def test_a_fixed_prompt_may_not_push_a_window_to_where_rope_changes():
    engine = build_engine(families.model("phi3/longrope"))
    with pytest.raises(InputError, match="take 17 tokens, and past 16"):
        Sinks().open(engine, ORIGINAL, pinned=[1])
    view = Sinks().open(engine, ORIGINAL, prefix=tiny.ids(20))
    with pytest.raises(InputError, match="take 18 tokens, and past 16"):
        view.score([Probe((1, 2, 3), ((4,),), fixed=range(2))])


def mix_neighbours(model):
    model.model.layers[0].mlp.register_forward_hook(lambda _, __, output: output.cumsum(dim=1))


def double_the_logits(model):
    model.register_forward_hook(lambda _, __, output: type(output)(logits=2 * output.logits))


@pytest.mark.parametrize(
    ("family", "change", "reason"),
    [
        ("hunyuan_v1_dense", lambda _: None, "layer 0 do not move"),  # it normalises after RoPE
        ("gemma", mix_neighbours, "mix tokens outside their attention"),
        ("gemma", double_the_logits, "its losses are .* from its own"),
    ],
)
def test_a_model_that_only_looks_familiar_is_refused_at_load(family, change, reason):
    model = families.model(family)
    change(model)
    engine = build_engine(model, packed=True)
    for context in (Sinks(), RandomSlots(), KIVI()):
        with pytest.raises(InputError, match=reason):
            context.open(engine, 32)
    close(Dense().open(engine, W).losses(ids := tiny.ids(9))[1:], reference.stock_losses(model, ids))


@pytest.mark.parametrize("family", cases(["deepseek_v3", "cohere", "glm", "smollm3"]))
def test_keys_that_move_to_slots_keep_their_scores(family):
    """A policy that evicts the oldest token, one at a time, keeps what `sinks` does with one key less."""

    class Newest(Eviction):
        def score(self, block):
            return block.start + torch.arange(len(block.tokens))

    model, ids = families.model(family), tiny.ids(26)
    losses = Newest(slots=3, block=1, sinks=SINKS).open(build_engine(model), W).losses(ids)[1:]
    positions = [place for place in range(W) if place != SINKS + 3]  # the evicted block leaves a gap
    close(losses, reference.replayed_losses(model, ids, W - 1, SINKS, positions))
