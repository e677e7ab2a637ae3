import hashlib
import re
from importlib.resources import files

import pytest
import torch
from safetensors.torch import save

from memhorizon import Event, InputError
from memhorizon.backends.contexts import gates
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.text.transcript import Transcript
from memhorizon.tasks.benchmarks.threeh.templates import vocabulary
from memhorizon.tasks.benchmarks.threeh.text import default_text
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.training.dialogue import load_dialogue
from memhorizon.tasks.training.material import Material, load_pools, load_prose
from memhorizon.tasks.training.recipes import RECIPES, Training
from memhorizon.tasks.training.recurrent import encode_message
from memhorizon.tasks.training.retention.evaluation import opened
from tests import tiny
from tests.scripted import trained

WORDINGS = ("longmemeval/templates.yaml", "toolargs/tools.yaml", "chat/smalltalk.py")
WORDINGS += tuple(f"threeh/wordings/{name}.yaml" for name in ("held_out", "development", "vocabulary"))
WORDINGS += ("logs/wordings/held_out.yaml", "agent/service.yaml", "agent/terminal.yaml")


@pytest.mark.parametrize("recipe", [*RECIPES, "a network"])
def test_each_source_pattern_matches_a_file(recipe):
    assert Training(recipe).key


def test_a_source_pattern_that_matches_nothing_is_an_error(monkeypatch):
    monkeypatch.setitem(RECIPES, "retention", ("tasks/training/recipes.py", "backends/renamed.py"))
    with pytest.raises(FileNotFoundError, match=r"no source file matches .*backends/renamed\.py"):
        _ = Training("retention").key


def test_no_benchmark_uses_the_training_material():
    paths = (*WORDINGS, "forgetting/generated.py", "longmemeval/held_out.yaml", "toolargs/held_out.yaml")
    evaluation = " ".join((files("memhorizon.tasks.benchmarks") / path).read_text() for path in paths)
    own = {word for pool in ("keys", "values", "places", "subjects") for word in load_pools()[pool].split()}
    assert own & {*re.findall(r"\w+", evaluation), *vocabulary().names} == set()
    wordings = [
        *(text for pair in load_pools()["statements"] + load_pools()["fleeting"] for text in pair),
        *load_pools()["remarks"],
        *(text for kind in load_dialogue()["kinds"].values() for text in kind["texts"]),
    ]
    slots = load_dialogue()["slots"]
    blanked = re.sub(r"\{\w*\}", "_", evaluation)
    assert [text for text in wordings if re.sub(r"\{\w*\}", "_", text) in blanked] == []
    phrases = {each for slot in ("outing", "hobby", "job", "thing", "dish", "title") for each in slots[slot]}
    assert [each for each in phrases if re.search(rf"\b{each}\b", evaluation)] == []


def test_the_training_prose_is_fixed_and_shares_no_phrase_with_the_default_text():
    def phrases(paragraphs):
        words = " ".join(paragraphs).split()
        return {tuple(words[start : start + 8]) for start in range(len(words))}

    assert hashlib.sha256("\n".join(load_prose()).encode()).hexdigest().startswith("88cbcc0676d832c6")
    assert phrases(load_prose()) & phrases(default_text()) == set()


def test_the_held_out_part_shares_no_fact_word_with_the_rest():
    seen, unseen = Material("a", held_out=False), Material("a", held_out=True)
    for pool in (
        load_pools()["keys"].split(),
        load_pools()["values"].split(),
        [*map(tuple, load_pools()["statements"])],
    ):
        assert unseen.split(pool) and not set(seen.split(pool)) & set(unseen.split(pool))


def test_a_message_is_cut_into_its_sentences_with_no_token_lost():
    tokenizer, sentences = tiny.reader().tokenizer, ["Hello there!", "I sold the boat."]
    pieces = encode_message(Transcript(), Event("", role="Ann"), sentences, tokenizer)
    assert [tokenizer.decode(piece).strip() for piece in pieces] == ["Ann:", *sentences, ""]
    whole = Transcript().entry(Event(" ".join(sentences), role="Ann")).tokens(tokenizer)
    assert [token for piece in pieces for token in piece] == whole


def test_the_gates_learn():
    losses = trained("recurrent").losses
    assert losses[-1] < 0.8 * losses[0]


def test_named_weights_must_fit_the_model_and_decide_the_key(suite, tmp_path):
    suite["systems"] = ["recurrent"]
    (training,) = make_plan(load_suite(suite)).trainings
    tensors, path = trained("recurrent").tensors, tmp_path / "w.safetensors"
    suite["systems"] = [{"recurrent": {"weights": str(path)}}]

    def key(content):
        path.write_bytes(content)
        plan = make_plan(load_suite(suite))
        assert plan.trainings == []
        return plan.jobs[0].info.job_key

    doubled = {name: 2 * tensor for name, tensor in tensors.items()}
    assert key(save(tensors, training.about)) != key(save(doubled, training.about))
    for content, message in (
        (save(tensors, training.about | {"model_revision": "abc"}), "at revision abc, and this model is at"),
        (save(tensors, training.about | {"recipe": "retention"}), "not made by"),
        (save(tensors, training.about | {"format": "2"}), "format 2"),
        (save(tensors, training.about)[:-9], "not a safetensors file"),
    ):
        with pytest.raises(InputError, match=message):
            key(content)


def test_the_gates_forget_every_token_so_that_none_holds_a_slot_for_good():
    weights = trained("recurrent").tensors
    tokens = torch.randn(2000, weights["reduce"].shape[1], generator=torch.Generator().manual_seed(1000))
    assert gates.log_gates(weights, tokens)[:, 1].exp().max() < 0.8


def test_retention_weights_of_the_first_release_run_as_learned_and_are_refused_as_constrained(
    suite, tmp_path
):
    # They read eight features and have no actor. These value the eighth, which is whether there is a digit.
    tensors = {"hidden": torch.eye(8)[:, 7:].clone(), "out": torch.tensor([9.0])}
    tensors |= {"hidden_bias": torch.zeros(1), "out_bias": torch.tensor([-5.0])}
    path = tmp_path / "old.safetensors"
    path.write_bytes(save(tensors, {"format": "1", "recipe": "retention", "seed": "0"}))
    options = {"policy": "learned", "weights": str(path), "conflicts": "ignore"}
    suite["systems"] = [{"retention": options}]
    store = opened(make_plan(load_suite(suite)).jobs[0].system.stores[0].build(), 400)
    for number, text in enumerate(["Bay 7 is ours.", *["Hm, yes."] * 30]):
        store.write(Event(text, str(number)))
    assert "Bay 7" in store.contents()[0].text and len(store.contents()) < 20

    options["policy"] = "constrained"
    with pytest.raises(InputError, match="weights: these weights hold no constrained policy"):
        make_plan(load_suite(suite))
