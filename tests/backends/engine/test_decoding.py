import json

import jsonschema
import pytest
import torch

from memhorizon.backends.contexts.attention_sinks import Sinks, Window
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.contexts.none import NoHistory
from memhorizon.backends.contexts.recompute import Recompute
from memhorizon.backends.engine.decoding.text import GreedyDecoder
from memhorizon.backends.engine.decoding.tool_calls import ToolCallDecoder
from memhorizon.backends.engine.factory import build_engine
from memhorizon.core.engine import Probe
from memhorizon.core.episode import Event
from memhorizon.core.reader import Prompt
from memhorizon.core.tools import Call, Tool
from tests import reference, tiny

W = 16
CONTEXTS = {
    "window": Window(),
    "sinks": Sinks(),
    "recompute": Recompute(),
    "dense": Dense(),
    "none": NoHistory(),
}
CASES = [("llama", name) for name in CONTEXTS] + [("qwen2-sliding", "sinks")]
CASES += [pytest.param("qwen2-sliding", name, marks=pytest.mark.slow) for name in CONTEXTS if name != "sinks"]
CASES += [pytest.param("gpt_neox", name, marks=pytest.mark.slow) for name in CONTEXTS]
CASES += [("gpt2", "recompute"), ("gpt2", "dense"), ("mamba", "recompute")]


class Dictation:
    """Feeds the model set tokens, one or several at a step, and keeps what it predicted."""

    def __init__(self, steps):
        self.steps, self.seen = list(steps), []

    def step(self, logits):
        self.seen.append(logits.log_softmax(-1))
        return self.steps.pop(0) if self.steps else ()


@pytest.mark.parametrize(("family", "name"), CASES)
@pytest.mark.parametrize(("chunk", "fixed", "pinned"), [(256, 0, 0), (1, 5, 0), (256, 5, 7), (9, 0, 7)])
def test_answers_written_together_equal_one_token_at_a_time(family, name, chunk, fixed, pinned):
    model, context, system = tiny.model(family), CONTEXTS[name], tiny.ids(pinned, 9)
    engine, steps = build_engine(model, chunk), [(3,), (4, 5, 6), (7,)]
    segments, cases, history = [], [], []
    for seed, count in enumerate((2, 25, 0, 6)):
        history = [*history, *tiny.ids(count, seed)]
        own, prompt = steps[: 1 + seed % 3], (*tiny.ids(fixed, 8), *tiny.ids(3 + seed, 20 + seed))
        limit = 1 + sum(map(len, own))
        probe = Probe(prompt, fixed=range(fixed), decoder=Dictation(own), limit=limit)
        segments.append((tiny.ids(count, seed), [probe, Probe((1, 2), ((3,), (4,)))]))
        cases.append((history, probe, own))
    context.open(engine, W, (), system).score_segments(segments)

    for history, probe, own in cases:
        if name in ("recompute", "none"):
            history = history[-(W - probe.length + fixed) :] if name == "recompute" else []
        before = [*system, *history]
        ids = [*before, *probe.prompt, *(token for step in own for token in step)]
        if context.evicts_keys:
            free = range(len(before), len(before) + fixed)
            logits = reference.loop_logits(model, ids, W + pinned, context.reserved() + pinned, free)
        else:
            logits = model(torch.tensor([ids])).logits[0]
        rows = [
            len(before) + len(probe.prompt) - 1 + sum(map(len, own[:done])) for done in range(len(own) + 1)
        ]
        assert torch.allclose(torch.stack(probe.decoder.seen), logits[rows].log_softmax(-1), atol=2e-3)


def test_many_answers_take_no_more_passes_than_the_longest():
    engine, passes = build_engine(tiny.model()), []
    engine.model.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1))
    segments = [
        (tiny.ids(5, seed), [Probe((seed,), decoder=Dictation([(1,)] * 6), limit=7)]) for seed in range(20)
    ]
    Sinks().open(engine, W).score_segments(segments)
    assert len(passes) == 7


def say(decoder, text):
    """Steps the decoder with a model that always wants the next token of `text`."""
    tokens = tiny.tokenizer().encode(text)
    done = len(decoder.forced_prefix)
    while taken := decoder.step(torch.eye(len(tiny.hf_tokenizer()))[tokens[min(done, len(tokens) - 1)]]):
        done += len(taken)
    return decoder.answer()


def test_a_reply_ends_with_its_line_or_its_limit():
    assert (
        say(GreedyDecoder(tiny.tokenizer(), 20, one_line=True), "\n in Paris.\nuser: And").text == "in Paris."
    )
    assert say(GreedyDecoder(tiny.tokenizer(), 3, one_line=False), " the\n the the the").text == " the\n the"


def tool(name, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return Tool(name, "Does it.", json.dumps(schema | {"$defs": {"size": {"enum": ["S", "M"]}}}))


TOOLS = (
    tool(
        "Get Ether.Balance", ["id"], note={"type": "string"}, id={"type": "integer"}, all={"type": "boolean"}
    ),
    tool("ping"),
    tool(
        "größe",
        ["a b", "a"],
        a={"$ref": "#/$defs/size"},
        **{"a b": {"type": "string", "pattern": "^x[0-9]{3}$"}},
    ),
    tool(
        "nested", ["list", "any"], list={"type": "array", "items": {"type": "object"}, "minItems": 1}, any={}
    ),
)


def test_a_call_is_read_back_as_it_was_written():
    found = say(
        ToolCallDecoder(tiny.tokenizer(), TOOLS, 99), ' Get Ether.Balance(note="id=1, \\")", id=12345)'
    )
    assert found.call == Call("Get Ether.Balance", '{"note": "id=1, \\")", "id": 12345}')


@pytest.mark.parametrize("limit", [1, 12, 40])
@pytest.mark.parametrize("offered", [TOOLS, *((one,) for one in TOOLS)])
def test_even_a_random_model_makes_a_valid_call(offered, limit):
    session = tiny.reader().open(Sinks(), 64)
    prompts = [
        Prompt((), f"user: {text}\n", (), limit, "assistant:", tools=offered)
        for text in ("a", "Go on", "The end")
    ]
    for answer in session.answer(prompts):
        (called,) = [one for one in offered if one.name == answer.call.name]
        jsonschema.validate(
            json.loads(answer.call.arguments), called.schema | {"additionalProperties": False}
        )


@pytest.mark.parametrize("name", ["window", "sinks", "recompute"])
@pytest.mark.parametrize("pin", [True, False])
def test_the_fixed_prompt_is_reported_and_not_charged(name, pin):
    session = tiny.reader().open(CONTEXTS[name], 64)
    if pin:
        session.pin(TOOLS)
    session.answer([Event(" the" * 200), Prompt((), "user: Go.\n", (), 20, "assistant:", "Be brief.", TOOLS)])
    assert 44 < session.keys_attended <= 64
    assert session.fixed_tokens > 150
