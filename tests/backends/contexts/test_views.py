from itertools import islice

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from memhorizon.backends.contexts.attention_sinks import Sinks, Window
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.contexts.none import NoHistory
from memhorizon.backends.contexts.recompute import Recompute
from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.engine.model.cpu_fusion import PackedLinear
from memhorizon.backends.footprint import payload_bytes
from memhorizon.core.context import View
from memhorizon.core.engine import Probe
from tests import reference, tiny

W = 16
CONTEXTS = {"window": Window(), "sinks": Sinks(), "recompute": Recompute(1), "dense": Dense()}
CASES = [tiny.case(family, name) for family in tiny.FAMILIES for name in CONTEXTS]
CASES += [tiny.case(family, name) for family in tiny.OTHERS for name in ("recompute", "dense")]
PROBES = [
    Probe((5, 6, 7), ((1,), (2, 3), (2, 4, 9), (2,))),
    Probe((5, 6), ((7, 8), (9,))),
    Probe((5, 6, 7), ((11,), (12,))),
    Probe(tuple(tiny.ids(W + 5, seed=3)), ((1, 2), (3,))),  # longer than the window, as with many notes
    Probe((40,), ((1,), (2,))),
]


def view_of(model, name, history, chunk=None):
    view = CONTEXTS[name].open(build_engine(model, chunk), W)
    view.append(history)
    return view


def expected_scores(model, name, history, probe):
    scores = []
    for option in probe.options:
        ids = [*history, *probe.prompt, *option]
        if name == "recompute":  # room is left for the longest option
            cut = len(history) + probe.length - W
            losses = reference.stock_losses(model, ids[max(0, cut) :])
        elif name == "dense":
            losses = reference.stock_losses(model, ids)
        else:
            losses = reference.loop_losses(model, ids, W, CONTEXTS[name].reserved())
        scores.append(-losses[-len(option) :].sum().item())
    return scores


@pytest.mark.parametrize(("family", "name"), CASES)
def test_packed_probes_equal_separate_ones_and_the_reference(family, name):
    model, history = tiny.model(family), tiny.ids(25)
    packed = view_of(model, name, history).score(PROBES)
    in_small_passes = view_of(model, name, history, chunk=6).score(PROBES)
    for probe, scores, again in zip(PROBES, packed, in_small_passes, strict=True):
        assert scores == pytest.approx(view_of(model, name, history).score([probe])[0], abs=1e-4)
        assert scores == pytest.approx(again, abs=1e-4)
    for index in (0, 3):
        assert packed[index] == pytest.approx(expected_scores(model, name, history, PROBES[index]), abs=1e-3)


@pytest.mark.parametrize(("family", "name"), CASES)
def test_a_probe_leaves_the_state_unchanged(family, name):
    model, ids = tiny.model(family), tiny.ids(45)
    probed, untouched = view_of(model, name, ids[:30]), view_of(model, name, ids[:30])
    probed.flush()
    untouched.flush()
    first = probed.score(PROBES)
    list(islice(probed.decode([1, 2]), 5))
    assert probed.score(PROBES) == first
    assert payload_bytes(probed) == payload_bytes(untouched)
    assert probed.losses(ids[30:]) == untouched.losses(ids[30:])


@pytest.mark.slow
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(["window", "sinks", "dense"]),
    chunk=st.integers(1, 40),
    steps=st.lists(st.tuples(st.sampled_from(["append", "losses", "probe"]), st.integers(0, 50)), max_size=5),
)
def test_any_mix_of_appends_losses_and_probes_equals_the_loop(name, chunk, steps):
    model, ids = tiny.model(), tiny.ids(sum(count for _, count in steps) + 2)
    window = len(ids) if name == "dense" else W
    expected = [None, *reference.loop_losses(model, ids, window, CONTEXTS[name].reserved()).tolist()]
    view, done = view_of(model, name, [], chunk), 0
    for step, count in [*steps, ("losses", 2)]:
        part = ids[done : done + count]
        if step == "losses":
            assert view.losses(part) == pytest.approx(expected[done : done + count], abs=1e-3)
        else:
            view.append(part)
        done += count
        if step == "probe":
            ((score,),) = view.score([Probe((ids[done],), ((ids[done + 1],),))])
            assert -score == pytest.approx(expected[done + 1], abs=1e-3)


@pytest.mark.parametrize(("family", "name"), [case for case in CASES if case.values[1] != "recompute"])
@settings(max_examples=8, derandomize=True, deadline=None)
@given(
    chunk=st.sampled_from([3, 30, 256]),
    shape=st.lists(st.tuples(st.integers(0, 40), st.lists(st.sampled_from(PROBES), max_size=2)), max_size=5),
)
def test_probes_along_a_stream_equal_probes_asked_one_place_at_a_time(family, name, chunk, shape):
    model = tiny.model(family, max_position_embeddings=64)  # so that dense runs out on the way
    segments = [(tiny.ids(count, seed), probes) for seed, (count, probes) in enumerate(shape)]
    together, apart = view_of(model, name, [], chunk), view_of(model, name, [])
    found, expected = together.score_segments(segments), View.score_segments(apart, segments)
    assert found == [scores and pytest.approx(scores, abs=1e-3) for scores in expected]
    assert together.losses([1, 2]) == pytest.approx(apart.losses([1, 2]), abs=1e-3)


def test_a_very_long_history_is_answered_exactly_from_its_two_ends():
    model, ids = tiny.model(), tiny.ids(200)
    view = view_of(model, "sinks", ids[:4])
    for _ in range(2000):  # two million tokens, where float32 angles would be off by a tenth of a radian
        view.append([1] * 1000)
    view.append(ids[4:])
    assert payload_bytes(view) < 1000
    assert view.score(PROBES[:1])[0] == pytest.approx(
        expected_scores(model, "sinks", ids, PROBES[0]), abs=1e-3
    )


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_only_recompute_is_sealed_beyond_the_window(family):
    model, probe = tiny.model(family), PROBES[-1:]
    before, after = tiny.ids(10), tiny.ids(W - 1, seed=1)

    def twins(name, tail):
        return [view_of(model, name, [*before, value, *tail]).score(probe) for value in (1, 2)]

    assert twins("recompute", after)[0] == twins("recompute", after)[1]
    assert twins("recompute", after[1:])[0] != twins("recompute", after[1:])[1]
    assert twins("window", after)[0] != twins("window", after)[1]  # cached keys leak


@pytest.mark.parametrize("name", CONTEXTS)
def test_only_dense_grows_and_attends_to_more_than_the_window(name):
    engine = build_engine(tiny.model())
    view = CONTEXTS[name].open(engine, W)
    view.losses(tiny.ids(50))
    early = payload_bytes(view)
    view.losses(tiny.ids(150))
    view.score(PROBES)
    key_bytes = 2 * 2 * 2 * 8 * 4  # layers, keys and values, heads, dimensions, bytes
    if name == "dense":
        assert payload_bytes(view) - early == 150 * (key_bytes + 8)
        assert engine.keys_attended == 200 + PROBES[3].length
    else:
        assert payload_bytes(view) == early
        assert early == pytest.approx(W * 8 if name == "recompute" else (W - 1) * (key_bytes + 8), abs=100)
        assert engine.keys_attended == W


@pytest.mark.parametrize(("family", "name"), [("llama", "sinks"), ("llama", "recompute"), ("gpt2", "dense")])
def test_decoding_is_greedy(family, name):
    model, ids = tiny.model(family), tiny.ids(30)
    tokens = list(islice(view_of(model, name, ids[:-2]).decode(ids[-2:]), 4))
    for done, token in enumerate(tokens):
        every_token = Probe((*ids[-2:], *tokens[:done]), tuple((option,) for option in range(97)))
        (scores,) = view_of(model, name, ids[:-2]).score([every_token])
        assert token == scores.index(max(scores))


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_dense_ends_at_the_trained_length(family):
    model, ids = tiny.model(family, max_position_embeddings=32), tiny.ids(40)
    view = view_of(model, "dense", [])
    losses = view.losses(ids[:30])
    short, long = view.score([Probe((1, 2), ((3,),)), Probe((1, 2), ((3, 4),))])
    assert short is not None and long is None
    losses += view.losses(ids[30:])
    assert losses[1:32] == pytest.approx(reference.stock_losses(model, ids[:32]).tolist(), abs=1e-3)
    assert losses[32:] == [None] * 8
    assert view.score(PROBES[:1]) == [None]
    assert list(view.decode([1])) == []


def test_recompute_keeps_the_beginning_of_text_token_inside_the_window():
    model, ids = tiny.model(), tiny.ids(40)
    losses = Recompute(1).open(build_engine(model), W, prefix=[0]).losses(ids)
    assert losses[0] == pytest.approx(reference.stock_losses(model, [0, ids[0]]).item(), abs=1e-3)
    assert losses[-1] == pytest.approx(reference.stock_losses(model, [0, *ids[-W:]])[-1].item(), abs=1e-3)


def test_none_sees_no_history():
    model = tiny.model()
    view = NoHistory().open(build_engine(model), W)
    view.append(tiny.ids(9))
    assert view.score(PROBES[:1])[0] == pytest.approx(
        expected_scores(model, "dense", [], PROBES[0]), abs=1e-3
    )


@pytest.mark.parametrize("separate_silu", [False, True])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_prepacked_weights_give_the_same_losses(family, separate_silu, monkeypatch):
    monkeypatch.setattr("memhorizon.backends.engine.model.cpu_fusion._SEPARATE_SILU", separate_silu)
    model, ids = tiny.model(family), tiny.ids(40)
    expected = reference.loop_losses(model, ids, W, 4)
    engine = build_engine(model, packed=True)
    if not any(isinstance(module, PackedLinear) for module in engine.model.modules()):
        pytest.skip("this torch has no oneDNN operators")
    assert Sinks().open(engine, W).losses(ids)[1:] == pytest.approx(expected.tolist(), abs=1e-3)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_prepacked_weights_in_bfloat16_round_like_plain_ones(family):
    model, ids = tiny.model(family), tiny.ids(40)
    exact = reference.loop_losses(model, ids, W, 4)
    plain, packed = (
        torch.tensor(Sinks().open(build_engine(model.bfloat16(), packed=each), W).losses(ids)[1:]) - exact
        for each in (False, True)
    )
    assert packed.abs().mean() < 1.5 * plain.abs().mean()


def test_a_fork_shares_the_past():
    engine = build_engine(tiny.model())
    state = engine.start(W, 4)
    engine.prefill(state, tiny.ids(30))
    keys = state.layers[0][0].clone()
    fork = state.fork()
    assert fork.layers[0][0].data_ptr() == state.layers[0][0].data_ptr()
    engine.prefill(fork, tiny.ids(9))
    assert state.length == 30 and torch.equal(state.layers[0][0], keys)
