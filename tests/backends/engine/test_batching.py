"""Requests that share tokens and passes give what the token-by-token reference gives for each alone."""

import random

import pytest
import torch

from memhorizon.backends.engine.attention.mask import Span, TreeMask
from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.engine.probe_tree import ProbeTree
from memhorizon.core.engine import Probe, Request
from tests import reference, tiny
from tests.backends.engine.test_decoding import Dictation

SETTINGS = [(12, 0), (12, 3), (12, 3), (20, 1), (None, 0), (None, 2)]


def counting(engine):
    passes = []
    engine.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: passes.append(ids[0].numel())
    )
    return passes


def log_probs(model, tokens, window, sinks):
    return reference.loop_logits(model, tokens, window or 10**6, sinks).log_softmax(-1)


def random_request(rng, engine, trunk):
    """It leaves the common stream at some point, or not at all."""
    tokens = trunk[: rng.choice([0, 5, 11, 12, 25, 30])] + [
        rng.randrange(2) for _ in range(rng.choice([0, 4]))
    ]
    probes = []
    for from_end in sorted((rng.randint(0, len(tokens)) for _ in range(rng.randrange(3))), reverse=True):
        prompt = tuple(rng.randrange(2) for _ in range(rng.randint(1, 3)))
        steps = [tuple(rng.randrange(2) for _ in range(rng.randint(1, 2))) for _ in range(rng.randrange(4))]
        decoding = Probe(prompt, from_end=from_end, decoder=Dictation(steps), limit=9)
        probes.append(rng.choice([decoding, Probe(prompt, ((1, 2), (3,)), from_end)]))
    targets = [*tokens[1:], rng.randrange(2)][rng.randint(0, len(tokens)) :] if tokens else []
    return Request(
        engine.start(*rng.choice(SETTINGS)), tokens, targets, probes, keeps_state=rng.random() < 0.8
    )


@pytest.mark.parametrize("family", ["llama", "qwen2-sliding"])
@pytest.mark.parametrize("seed", range(6))
def test_a_batch_of_random_requests(family, seed):
    rng, model = random.Random(seed), tiny.model(family)
    engine = build_engine(model, rng.choice([3, 16, 256]), packed=True)
    engine.batch_keys = rng.choice([1, 60, 10**6])
    requests = [random_request(rng, engine, tiny.ids(30)) for _ in range(10)]
    steps = {id(p): [*p.decoder.steps] for request in requests for p in request.probes if p.decoder}
    engine.run(requests)
    later = [Request(each.state, [7, 8], [9]) for each in requests]
    engine.run(later)

    for request, following in zip(requests, later, strict=True):
        settings, tokens = (request.state.window, request.state.sinks), request.tokens
        longest = len(tokens)
        if request.targets:
            rows = log_probs(model, tokens, *settings)[-len(request.targets) :]
            expected = -rows[range(len(rows)), request.targets]
            assert request.losses == pytest.approx(expected.tolist(), abs=2e-3)
        for probe, scores in zip(request.probes, request.scores, strict=True):
            before = [*tokens[: len(tokens) - probe.from_end], *probe.prompt]
            written = steps.get(id(probe), [(1,)])
            rows = log_probs(model, [*before, *(t for step in written for t in step)], *settings)
            longest, rows = max(longest, len(rows)), rows[len(before) - 1 :]
            if probe.decoder:
                ends = [sum(map(len, written[:count])) for count in range(len(written) + 1)]
                torch.testing.assert_close(torch.stack(probe.decoder.seen), rows[ends], atol=2e-3, rtol=0)
            else:
                assert scores == pytest.approx([float(rows[0, 1] + rows[1, 2]), float(rows[0, 3])], abs=2e-3)
        assert request.keys_attended == min(longest, request.state.window or longest)
        history = [*(tokens if request.keeps_state else ()), 7, 8]
        assert following.losses == pytest.approx(
            [-float(log_probs(model, history, *settings)[-1, 9])], abs=2e-3
        )


def test_common_tokens_are_read_once():
    engine, stream = build_engine(tiny.model()), tiny.ids(100)
    passes, twin = counting(engine), [*stream[:60], 96 - stream[60], *stream[61:]]
    requests = [(stream, 20, 4), (stream, 20, 4), (twin, 20, 4), (stream, 20, 0), (stream, None, 0)]
    engine.run([Request(engine.start(window, sinks), tokens) for tokens, window, sinks in requests])
    # All share the 19 tokens that fill a window. Three kinds of cache go on, and the twin parts at 60.
    assert sum(passes) == 19 + 3 * 81 + 40 and len(passes) <= 3


def test_equal_prompts_are_decoded_once_until_their_replies_differ():
    engine = build_engine(tiny.model())
    passes, scripts = counting(engine), [[(1,), (2,), (3,)], [(1,), (2,), (4,)], [(1,)]]
    probes = [Probe((5,), decoder=Dictation(script), limit=4) for script in scripts]
    engine.run([Request(engine.start(), tiny.ids(9), probes=[probe]) for probe in probes])
    assert passes == [10, 1, 1, 2]


@pytest.mark.parametrize("seed", range(20))
def test_the_metered_keys_are_those_that_the_mask_shows(seed):
    rng, engine = random.Random(seed), build_engine(tiny.model())
    cache = engine.start(*rng.choice(SETTINGS))
    engine.prefill(cache, tiny.ids(rng.choice([0, 1, 9, 40])))
    trunk = tiny.ids(rng.choice([0, 2, 30]))
    probe = Probe(tuple(tiny.ids(15)), ((1, 2), (3, 4)), rng.randint(0, len(trunk)), range(rng.randrange(5)))
    mask = TreeMask(ProbeTree(trunk, [probe]), cache)
    visible = mask.visible(Span(slice(None), slice(None)), None)
    assert mask.key_counts().equal(visible.sum(1) - mask.prompt_tokens)


def test_long_replies_count_against_the_size_of_a_batch():
    engine = build_engine(tiny.model(), 16)
    engine.batch_keys, passes = 400, counting(engine)
    probes = [Probe((n,), decoder=Dictation([(1,)] * 2), limit=90) for n in range(12)]
    engine.run([Request(engine.start(), (), probes=probes)])
    assert max(passes) <= 400 // 90
