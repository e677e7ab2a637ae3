import functools
from dataclasses import dataclass
from functools import partial

import pytest
import torch

from memhorizon import HeadEviction, InputError
from memhorizon.backends.contexts.attention_sinks import Sinks
from memhorizon.backends.contexts.kv.expected_attention import ExpectedAttention
from memhorizon.backends.contexts.kv.h2o import H2O
from memhorizon.backends.contexts.kv.infllm import InfLLM
from memhorizon.backends.contexts.kv.keydiff import KeyDiff
from memhorizon.backends.contexts.kv.kivi import KIVI
from memhorizon.backends.contexts.kv.knorm import KeyNorm
from memhorizon.backends.contexts.kv.snapkv import SnapKV
from memhorizon.backends.contexts.kv.tova import TOVA
from memhorizon.backends.contexts.recurrent import SurprisingSlots
from memhorizon.backends.engine.attention import weights
from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.footprint import payload_bytes
from memhorizon.core.engine import Probe, Request
from tests import tiny
from tests.backends.contexts.kv import loops
from tests.backends.contexts.kv.loops import BLOCK, SINKS, SLOTS, W
from tests.device_calls import device_calls, engine_without_values

LAYOUT = SLOTS, BLOCK, SINKS
PROMPT = (3, 4, 5, 6, 7)


def evicting(score, **options):
    return partial(loops.Evicting, score=partial(score, **options))


METHODS = {
    "h2o": (H2O(*LAYOUT), evicting(loops.h2o)),
    "tova": (TOVA(*LAYOUT), evicting(loops.tova)),
    "snapkv": (SnapKV(*LAYOUT, queries=4, kernel=3), evicting(loops.snapkv)),
    "knorm": (KeyNorm(*LAYOUT), evicting(loops.knorm)),
    "keydiff": (KeyDiff(*LAYOUT), evicting(loops.keydiff)),
    "expected_attention": (ExpectedAttention(*LAYOUT, future=6), evicting(loops.expected_attention)),
    "expected_mean": (
        ExpectedAttention(*LAYOUT, future=6, covariance=False),
        evicting(loops.expected_attention, covariance=False),
    ),
    **{f"kivi{b}": (KIVI(b, 4, 5, SINKS), partial(loops.Quantizing, bits=b)) for b in (2, 4, 8)},
    "infllm": (InfLLM(*LAYOUT, representatives=2), loops.Offloading),
}
each_method = pytest.mark.parametrize("name", METHODS)
model_of = functools.cache(tiny.model)


def close_to(expected, name):
    """A rounding error can move a quantised number by a whole level."""
    return pytest.approx(expected, abs=5e-3 if name.startswith("kivi") else 3e-4)


def view_of(name, chunk=64, family="llama", pinned=()):
    return METHODS[name][0].open(build_engine(model_of(family), chunk), W, pinned=pinned)


class Greedy:
    def __init__(self, count):
        self.count, self.rows = count, []

    def step(self, logits):
        self.rows.append(logits.log_softmax(-1))
        return [int(logits.argmax())] if len(self.rows) < self.count else []


@each_method
@pytest.mark.parametrize(
    "family", ["llama", *(pytest.param(f, marks=pytest.mark.slow) for f in ("gpt_neox", "qwen3"))]
)
def test_losses_equal_those_of_a_loop_over_tokens_and_heads(name, family):
    ids = tiny.ids(56)
    expected = -loops.log_probs(model_of(family), ids[:-1], METHODS[name][1])[range(55), ids[1:]]
    for chunk in (2, 64):
        view = view_of(name, chunk, family)
        assert (view.losses(ids[:31]) + view.losses(ids[31:]))[1:] == close_to(expected.tolist(), name)


@pytest.mark.parametrize("name", ["h2o", "snapkv", "kivi4", "infllm"])
def test_a_models_own_sliding_window_holds_in_small_runs_of_rows(name, monkeypatch):
    monkeypatch.setattr(weights, "_MAX_ELEMENTS", 500)
    # InfLLM's slots are all in view or all hidden.
    model, ids = tiny.model("mistral", sliding_window=12 if name == "infllm" else 20), tiny.ids(45)
    expected = -loops.log_probs(model, ids[:-1], METHODS[name][1])[range(44), ids[1:]]
    losses = METHODS[name][0].open(build_engine(model), W).losses(ids)
    assert losses[1:] == close_to(expected.tolist(), name)


@each_method
@pytest.mark.parametrize("length", [8, 21, 42])
def test_a_question_and_its_answer_only_slide_the_window(name, length):
    ids, decoder, loop = tiny.ids(length), Greedy(4), METHODS[name][1]
    view = view_of(name)
    view.append(ids)
    view.score([Probe(PROMPT, decoder=decoder, limit=4)])
    answer = [int(row.argmax()) for row in decoder.rows]
    loop = partial(loop, frozen=length + len(PROMPT) - 1) if name == "infllm" else loop
    expected = loops.log_probs(model_of("llama"), [*ids, *PROMPT, *answer[:-1]], loop, asked_at=length - 1)
    assert torch.stack(decoder.rows).flatten().tolist() == close_to(expected[-4:].flatten().tolist(), name)


@each_method
@pytest.mark.parametrize("chunk", [5, 64])
def test_a_probe_sees_its_prefix_alone_and_leaves_no_trace(name, chunk):
    ids, probe, engine = (
        tiny.ids(44),
        Probe(PROMPT, ((8, 9), (10, 11))),
        build_engine(model_of("llama"), chunk),
    )
    view = METHODS[name][0].open(engine, W)
    scores = view.score_segments([([token], [probe]) for token in ids[:36]])
    for length in (1, 12, 23, 24, 25, 26, 27, 35):
        alone = view_of(name)
        alone.append(ids[:length])
        assert scores[length - 1] == close_to(alone.score([probe])[0], name)
    assert view.losses(ids[36:]) == close_to(view_of(name).losses(ids)[36:], name)
    assert engine.keys_attended == W


@each_method
def test_a_pinned_prompt_acts_as_more_sinks(name):
    ids, method = tiny.ids(50), METHODS[name][0]
    widened = type(method)(**vars(method) | {"sinks": SINKS + 3})
    expected = widened.open(build_engine(model_of("llama")), W + 3).losses(ids)[3:]
    assert view_of(name, pinned=ids[:3]).losses(ids[3:]) == close_to(expected, name)


def test_a_fixed_prompt_widens_the_window_of_infllm_as_that_of_sinks():
    probe, scores = Probe(tuple(tiny.ids(16, seed=1)), ((8, 9), (10, 11)), fixed=range(6)), []
    for context in (InfLLM(*LAYOUT), Sinks(SINKS + SLOTS)):
        view = context.open(build_engine(model_of("llama")), W)
        scores += view.score_segments([(tiny.ids(W - 2), [probe])])
    assert scores[0] == pytest.approx(scores[1], abs=3e-4)


@pytest.mark.parametrize("name", [*METHODS, "slots"])
def test_a_cache_can_take_over_from_a_fork_that_goes_on_elsewhere(name):
    method = METHODS[name][0] if name in METHODS else SurprisingSlots(*LAYOUT)
    engine, ids = build_engine(model_of("llama")), tiny.ids(60)
    own, other, alone = (method.open(engine, W)._state for _ in range(3))
    assert own.settings() == other.settings() is not None
    engine.prefill(other, ids[:30])
    own.become(other)
    engine.prefill(other, tiny.ids(20, seed=1))
    engine.prefill(alone, ids[:30])
    assert engine.prefill(own, ids[30:-1], ids[31:]) == engine.prefill(alone, ids[30:-1], ids[31:])
    assert payload_bytes(own) == payload_bytes(alone)
    assert getattr(own, "log", None) == getattr(alone, "log", None)


def test_streams_in_one_batch_get_the_scores_of_separate_runs():
    engine, probe = build_engine(model_of("llama")), Probe(PROMPT, ((8, 9), (10, 11)))

    def requests():
        states = (method.open(engine, W)._state for method, _ in METHODS.values() for _ in range(2))
        return [Request(s, tiny.ids(30) + tiny.ids(9, seed), probes=[probe]) for seed, s in enumerate(states)]

    engine.run(together := requests())
    for shared, alone in zip(together, requests(), strict=True):
        engine.run([alone])
        assert shared.scores[0] == pytest.approx(alone.scores[0], abs=3e-4)


@each_method
def test_no_layer_waits_for_the_device(name):
    def syncs(layers):
        engine = engine_without_values(tiny.model(num_hidden_layers=layers).bfloat16())
        view = METHODS[name][0].open(engine, W)
        with device_calls(engine) as calls:
            view.score_segments([(tiny.ids(W + BLOCK), [Probe(PROMPT, ((8, 9),))])])
        return calls.syncs

    assert syncs(1) == syncs(2) <= 3  # one for the scores, and one for each eviction's check of NaN


def test_caches_that_may_differ_share_no_prefill():
    @dataclass
    class PlugIn(H2O):
        pass

    engine = build_engine(model_of("llama"))
    methods = [method for method, _ in METHODS.values()]
    settings = {method.open(engine, window)._state.settings() for method in methods for window in (W, W + 1)}
    assert len(settings) == 2 * len(methods)
    assert PlugIn().open(engine, W)._state.settings() is None


def test_a_policy_gets_the_latest_queries_before_and_after_rope():
    model, seen, projected = tiny.model(num_hidden_layers=1), [], []
    engine = build_engine(model, 4)
    engine.model.model.layers[0].self_attn.q_proj.register_forward_hook(lambda *a: projected.append(a[2][0]))

    @dataclass
    class Spy(HeadEviction):
        def needs_queries(self):
            return 5

        def score(self, layer):
            seen.append(layer)
            return torch.zeros(W - 1)

    Spy(*LAYOUT).open(engine, W).losses(tiny.ids(W + 4 * BLOCK))
    before = torch.cat(projected)[-5:].view(5, 4, 8).transpose(0, 1)
    after = loops.Loop(model.model.rotary_emb.inv_freq).rotate(before, loops.PLACES[-5:])
    torch.testing.assert_close(seen[-1].unrotated_queries(), before, atol=1e-4, rtol=0)
    torch.testing.assert_close(seen[-1].queries, after, atol=1e-4, rtol=0)


@pytest.mark.parametrize("bad", [torch.zeros(2, W), torch.zeros(W - 1, 2), torch.full((W - 1,), torch.nan)])
def test_a_policy_that_does_not_score_every_key_is_refused(bad, monkeypatch):
    monkeypatch.setattr(KeyNorm, "score", lambda *_: bad)
    with pytest.raises(InputError, match="an eviction policy must"):
        view_of("knorm").losses(tiny.ids(30))
