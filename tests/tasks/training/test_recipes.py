import hashlib
import re
from importlib.resources import files

import pytest
import torch
from safetensors.torch import save

from memhorizon import InputError
from memhorizon.backends.contexts import gates
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.benchmarks.threeh.templates import vocabulary
from memhorizon.tasks.benchmarks.threeh.text import default_text
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.training import retention
from memhorizon.tasks.training.material import Material, load_pools, load_prose
from memhorizon.tasks.training.recipes import RECIPES, Training
from tests.scripted import trained

WORDINGS = ("longmemeval/templates.yaml", "toolargs/tools.yaml", "chat/smalltalk.py")
WORDINGS += tuple(f"threeh/wordings/{name}.yaml" for name in ("held_out", "development", "vocabulary"))
WORDINGS += ("logs/wordings/held_out.yaml",)


@pytest.mark.parametrize("recipe", [*RECIPES, "a network"])
def test_each_source_pattern_matches_a_file(recipe):
    assert Training(recipe).key


def test_a_source_pattern_that_matches_nothing_is_an_error(monkeypatch):
    monkeypatch.setitem(RECIPES, "retention", ("tasks/training/retention.py", "backends/renamed.py"))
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
    ]
    blanked = re.sub(r"\{\w*\}", "_", evaluation)
    assert [text for text in wordings if re.sub(r"\{\w*\}", "_", text) in blanked] == []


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


def test_the_learned_policy_beats_recency_on_held_out_histories(monkeypatch):
    monkeypatch.setattr(retention, "_HELD_OUT_HISTORIES", 12)
    metrics = retention.train(0).metrics
    assert (
        metrics["evidence_f1_learned"] > metrics["evidence_f1_recency"] + 4 * metrics["gain_standard_error"]
    )
    assert metrics["free_gap_mean"] < 0.1 and metrics["constrained_gap_worst"] < 1


def test_the_gates_learn():
    losses = trained("recurrent").losses
    assert losses[-1] < 0.7 * losses[0]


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
