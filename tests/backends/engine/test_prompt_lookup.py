import pytest
import torch

from memhorizon.backends.engine.decoding.prompt_lookup import draft_tokens
from memhorizon.backends.engine.factory import build_engine
from tests import tiny


class Greedy:
    """Follows a script while it lasts, and then the model."""

    def __init__(self, limit, script=()):
        self.limit, self.script, self.tokens, self.logits = limit, list(script), [], []

    def step(self, logits):
        self.logits.append(logits)
        self.tokens.append(self.script.pop(0) if self.script else int(logits.argmax()))
        return self.tokens[-1:] if len(self.tokens) < self.limit else ()


@pytest.mark.parametrize(
    ("tokens", "most", "expected"),
    [
        ([1, 2, 3], 9, []),
        ([1, 2, 3, 4, 5, 1], 9, [2, 3, 4]),
        ([1, 2, 3, 4, 5, 1], 2, [2, 3]),
        ([1, 2, 3, 4, 5, 1], 0, []),
        ([7, 1, 2, 9, 1, 5, 7, 1], 3, [2, 9, 1]),  # the longer match wins over the later one
        ([4, 5, 4, 5], 5, [4, 5, 4, 5, 4]),
    ],
)
def test_a_draft_is_what_followed_before(tokens, most, expected):
    assert draft_tokens(tokens, most) == expected


@pytest.mark.parametrize("family", ["llama", "qwen2-sliding", "gpt_neox", "gpt2"])
@pytest.mark.parametrize("chunk", [1, 7, 256])
def test_right_and_wrong_drafts_leave_every_step_as_the_plain_model_has_it(family, chunk):
    model, prompt = tiny.model(family), tiny.ids(30)
    decoder = Greedy(40, script=[*prompt[3:14], *prompt[20:24], *prompt[1:9]])
    build_engine(model, chunk, packed=True).generate(prompt, decoder, 40)

    assert len(decoder.tokens) == 40
    with torch.no_grad():
        expected = model(torch.tensor([prompt + decoder.tokens[:-1]])).logits[0, len(prompt) - 1 :]
    found = torch.stack(decoder.logits).log_softmax(-1)
    torch.testing.assert_close(found, expected.log_softmax(-1), atol=1e-3, rtol=0)


def test_copied_text_takes_few_passes():
    engine, prompt, passes = build_engine(tiny.model()), list(range(60)), []
    engine.model.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1))
    engine.generate(prompt, Greedy(40, script=prompt[5:45]), 40)
    assert len(passes) <= 5
