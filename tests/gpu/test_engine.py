import copy
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from memhorizon import stream_losses
from memhorizon.backends.contexts.attention_sinks import Sinks, Window
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.contexts.kv.kivi import KIVI
from memhorizon.backends.contexts.recompute import Recompute
from memhorizon.backends.contexts.recurrent import RandomSlots, SurprisingSlots
from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.engine.gpu import support
from memhorizon.backends.models.devices import release_memory
from memhorizon.backends.models.lora import apply_lora
from memhorizon.core.engine import Probe
from tests import families, reference, tiny
from tests.backends.contexts.kv import test_methods
from tests.backends.engine.test_batching import random_request
from tests.backends.engine.test_transformers_engine import Recording, close
from tests.families import ATTENTION, CHANGING_ROPE, HYBRID, ORIGINAL, RECURRENT
from tests.gpu.device import DEVICE, needs_gpu

pytestmark = needs_gpu
W = 16
SLOTTED = {name: method[0] for name, method in test_methods.METHODS.items()} | {
    "random_slots": RandomSlots(*test_methods.LAYOUT),
    "surprising_slots": SurprisingSlots(*test_methods.LAYOUT),
}
# Heads as wide as a real model's, since each width has kernels of its own.
WIDE = {"hidden_size": 256, "intermediate_size": 384, "initializer_range": 0.08, "head_dim": 128}


@pytest.fixture(autouse=True, params=["triton", "torch"])
def kernels(request, monkeypatch):
    """Runs each test with our kernels, and without them, as on an older GPU."""
    if request.param == "torch":
        monkeypatch.setattr(support, "has_triton", lambda: False)
    elif not support.is_recent_gpu(torch.device(DEVICE)):
        pytest.skip("Triton needs Ampere or newer")
    return request.param


def on_gpu(model, dtype=torch.float32):
    return copy.deepcopy(model).to(DEVICE, dtype)


def engine_of(model, chunk=None):
    """Builds it as a job does, which on a GPU captures CUDA graphs."""
    return build_engine(copy.deepcopy(model), chunk, packed=True, in_place=True)


def outputs(engine, context, window, ids):
    """Returns the losses, the options' scores and the log-probabilities of a reply, in one tensor."""
    view, decoder, half = context.open(engine, window), Recording([5, 6, 7]), len(ids) // 2
    first = view.losses(ids[:half])[1:]
    reply = Probe((1, 2, 3, 4, 8), decoder=decoder, limit=4, fixed=range(1, 4))
    _, scores = view.score([reply, Probe((1, 2, 3), ((5, 6, 7), (9,)))])
    numbers = torch.tensor([*first, *scores, *view.losses(ids[half:])])
    return torch.cat([numbers, torch.cat(decoder.shown).cpu()])


@pytest.mark.parametrize(("tokens", "replays"), [(30, 3), (300, 0)])
def test_the_kernels_run_and_short_passes_replay_graphs(kernels, tokens, replays):
    view = Dense().open(engine_of(on_gpu(tiny.model())), W)
    with torch.profiler.profile(acc_events=True) as profiler:
        view.losses(tiny.ids(tokens))
    calls = Counter(event.name for event in profiler.events())
    found = [calls[name] for name in ("_attend", "_silu_multiply", "cudaGraphLaunch")]
    assert found == ([2, 2, replays] if kernels == "triton" else [0, 0, 0])


def test_an_engine_that_is_dropped_frees_its_memory():
    def in_use():
        Dense().open(engine_of(on_gpu(tiny.model(**WIDE))), W).losses(tiny.ids(30))
        release_memory()
        return torch.cuda.memory_allocated()

    assert in_use() == in_use()


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_losses_equal_the_loop(family):
    model, ids = tiny.model(family), tiny.ids(70)
    expected = reference.loop_losses(model, ids, W, 4)
    close(stream_losses(on_gpu(model), ids, "sinks", W, chunk=23), expected)


@pytest.mark.parametrize("family", [*ATTENTION, *HYBRID, *CHANGING_ROPE, *RECURRENT])
def test_each_family_gets_the_same_engine_and_results(family):
    model, ids = families.model(family), tiny.ids(26)
    cpu, gpu = build_engine(model, 7), engine_of(on_gpu(model), 7)
    assert type(gpu) is type(cpu)
    for context, tokens in ((Sinks(2), ids), (Dense(), ids[: ORIGINAL // 2]), (Recompute(), ids)):
        close(outputs(gpu, context, 12, tokens), outputs(cpu, context, 12, tokens))


# In 16 bits, the tiny phimoe's router sends tokens to other experts from pass to pass, so it is refused.
@pytest.mark.parametrize("family", [name for name in (*ATTENTION, *HYBRID) if name != "phimoe"])
def test_each_family_keeps_its_window_in_bfloat16(family):
    model, ids = families.model(family), tiny.ids(26)
    expected = stream_losses(model, ids, "sinks", W)
    assert (stream_losses(on_gpu(model, torch.bfloat16), ids, "sinks", W) - expected).abs().median() < 0.2


@pytest.mark.parametrize("family", ["llama", "qwen2-sliding"])
@pytest.mark.parametrize("name", SLOTTED)
def test_each_kind_of_cache(name, family):
    model, ids = tiny.model(family), tiny.ids(70)
    found, expected = (
        outputs(engine_of(each, 9), SLOTTED[name], test_methods.W, ids) for each in (on_gpu(model), model)
    )
    # Rounding may tip a quantised value to the next level.
    torch.testing.assert_close(found, expected, atol=0.02 if name == "kivi8" else 2e-3, rtol=0)


@pytest.mark.parametrize("context", [KIVI(), KIVI(group=4, residual=0), KIVI(group=96)], ids=repr)
def test_many_groups_are_quantised_in_one_pass(context):
    model, ids = tiny.model(), tiny.ids(600)
    found, expected = (
        outputs(engine_of(on_gpu(model), 512), context, 110, ids),
        outputs(engine_of(model, 3), context, 110, ids),
    )
    exact = outputs(engine_of(model), Sinks(), 110, ids)
    assert (found - expected).abs().mean() < (exact - expected).abs().mean() / 100


@pytest.mark.parametrize("family", ["llama", "qwen2-sliding"])
@pytest.mark.parametrize("seed", range(6))
def test_a_batch_of_random_requests(family, seed):
    def run(model):
        rng = random.Random(seed)
        engine = engine_of(model, rng.choice([3, 16, 256]))
        engine.batch_keys = rng.choice([1, 60, 10**6])
        engine.run(requests := [random_request(rng, engine, tiny.ids(30)) for _ in range(10)])
        for request in requests:
            yield [request.keys_attended, *request.losses, *(x for each in request.scores for x in each)]
            yield from (torch.stack(probe.decoder.seen) for probe in request.probes if probe.decoder)

    model = tiny.model(family)
    for found, expected in zip(run(on_gpu(model)), run(model), strict=True):
        close(found, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("context", [Window(), Sinks(), Dense(), RandomSlots(64, 32)], ids=repr)
@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_a_long_stream_rounds_no_worse_than_the_stock_model(family, context, dtype):
    model, ids = tiny.model(family, **WIDE, max_position_embeddings=8192), tiny.ids(5003)
    gpu, tokens = on_gpu(model, dtype), torch.tensor(ids, device=DEVICE)
    with torch.no_grad():
        stock = torch.nn.functional.cross_entropy(
            gpu(tokens[None]).logits[0, :-1].float(), tokens[1:], reduction="none"
        )
    rounding = (stock.cpu() - reference.stock_losses(model, ids)).abs()
    found, expected = (outputs(engine_of(each), context, 701, ids) for each in (gpu, model))
    error = (found - expected).abs()
    assert error.mean() < 1e-4 + 1.5 * rounding.mean() and error.max() < 1e-3 + 3 * rounding.max()


@pytest.mark.parametrize("family", ["qwen3", "gpt_oss"])
def test_a_few_queries_over_a_long_history(family):
    """The kernel splits their keys among its programs."""
    build = tiny.model if family in tiny.FAMILIES else families.model
    model, ids = build(family, max_position_embeddings=2**14, initializer_range=0.1), tiny.ids(13_000)

    def run(model):
        view = Dense().open(build_engine(model), 1)
        view.append(ids)
        view.flush()
        decoder = Recording([5, 6, 7])
        _, scores = view.score([Probe((1, 2), decoder=decoder, limit=4), Probe((1, 2, 3), ((5, 6), (9,)))])
        return torch.cat([torch.tensor(scores), *decoder.shown])

    close(run(on_gpu(model)), run(model))


@pytest.mark.parametrize(
    "shape",
    [
        {"num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": 64},
        {"num_attention_heads": 7, "num_key_value_heads": 1, "head_dim": 96},
        {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 256},
    ],
    ids=lambda shape: str(shape["head_dim"]),
)
def test_heads_of_other_shapes(shape):
    model = tiny.model(**shape, hidden_size=126, initializer_range=0.08, attention_bias=True, mlp_bias=True)
    found, expected = (outputs(engine_of(m, 50), Sinks(), 90, tiny.ids(300)) for m in (on_gpu(model), model))
    close(found, expected)


def test_a_stream_stays_exact_at_a_position_past_32_bits():
    engine, ids = build_engine(on_gpu(tiny.model())), tiny.ids(40)
    near, far = engine.start(W), engine.start(W)
    far.length = 10**10
    close(engine.prefill(far, ids[:-1], ids[1:]), engine.prefill(near, ids[:-1], ids[1:]))


def test_a_stream_of_many_passes_waits_for_the_gpu_once():
    view = Sinks().open(engine_of(on_gpu(tiny.model()), 64), W)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="called a synchronizing") as syncs:
            view.losses(tiny.ids(1000))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(syncs) == 1


def test_threads_that_share_an_engine_get_their_own_losses():
    model, streams = tiny.model(), [tiny.ids(200, seed) for seed in range(4)]
    engine = engine_of(on_gpu(model), 4)
    with ThreadPoolExecutor(len(streams)) as pool:
        found = list(pool.map(lambda ids: Dense().open(engine, W).losses(ids)[1:], streams))
    close(found, torch.stack([reference.stock_losses(model, ids) for ids in streams]))


def test_an_adapter_is_applied():
    model, ids = tiny.model(), tiny.ids(30)
    layer, down, up = "model.layers.1.mlp.up_proj", torch.randn(2, 32), torch.randn(48, 2)
    engine = engine_of(on_gpu(model))
    with apply_lora({f"{layer}.down": down.to(DEVICE), f"{layer}.up": up.to(DEVICE)}, engine.model):
        adapted = Dense().open(engine, W).losses(ids)[1:]
    model.get_submodule(layer).weight.data += up @ down
    close(adapted, reference.stock_losses(model, ids))


def test_dense_at_128k_builds_no_score_matrix():
    length = 2**17
    model = on_gpu(tiny.model(max_position_embeddings=length), torch.bfloat16)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert stream_losses(model, tiny.ids(length), "dense", chunk=4096).isfinite().all()
    assert torch.cuda.max_memory_allocated() - before < 4096 * length  # a byte for each pair of one pass
