import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pytest
import torch

from memhorizon import InputError
from memhorizon.backends.models.endpoint.reader import EndpointReader
from memhorizon.backends.models.files import locate_model
from memhorizon.backends.models.lora import apply_lora
from memhorizon.backends.stores.proactive import prompts
from memhorizon.core.budget import Budget
from memhorizon.core.engine import Probe
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.training.arguments import training_for_model, with_options
from memhorizon.tasks.training.proactive.lora_trainer import LoraTrainer
from memhorizon.tasks.training.proactive.recipe import rewards
from memhorizon.tasks.training.proactive.teacher import collect_traces
from memhorizon.tasks.training.recipes import Training, run_training
from tests import tiny
from tests.actors import actor
from tests.backends.models.endpoint.sending import connected
from tests.server import completion, serving

MESSAGES = [{"role": "user", "content": "The word is"}]


@pytest.fixture(scope="module")
def traces():
    return list(islice(collect_traces(None, tiny.tokenizer(), Budget(320, 96), 1000), 10))


@pytest.fixture
def trainer(model_folder):
    return LoraTrainer(locate_model(str(model_folder), None, Path.cwd()), tiny.tokenizer(), "cpu", 4, 0)


def test_the_rule_saves_the_fact_once_and_speaks_at_the_decisive_step_alone(traces):
    for trace in traces:
        said = [example.reply for example in trace.examples if example.reply not in ("none", "silent")]
        assert [reply.split(":")[0] for reply in said] in (
            ["knowledge", "remind 1"],
            ["procedure", "remind 1"],
        )
        assert all(trace.task.value in reply for reply in said)
        assert trace.pivot == trace.examples[-1].messages and trace.task.decisive.text in str(trace.pivot)


def test_the_reward_is_the_verifiers_verdict_on_what_the_actor_then_does(traces):
    for trace in traces:
        right, wrong = trace.task.value, trace.task.other
        replies = [f"remind 1: {right}", f"remind 1: {wrong}", "silent", f"remind 9: {wrong}"]
        assert rewards(actor(), trace, replies) == [1, 0, 1, 1]


def test_a_teacher_on_an_endpoint_gives_the_traces_without_its_invalid_replies():
    def reply(body):
        asked = body["messages"][-1]["content"]
        return completion(
            "knowledge: tea" if "(empty)" in asked else "remind 1: tea" if "Next" in asked else "Hm"
        )

    with serving(reply) as server:
        training = with_options(
            Training("proactive"), ["traces=2", "pivots=1", "window=320"], f"{{name: t, url: '{server.url}'}}"
        )
        with connected(training.teacher) as (endpoint, _):
            teacher = EndpointReader(endpoint, tiny.reader().tokenizer)
            found = list(
                islice(collect_traces(teacher, teacher.tokenizer, training.proactive.budget, 1000), 3)
            )
    assert endpoint.meter.input_tokens == 100 * endpoint.meter.requests > 0
    kept = [example.reply for trace in found for example in trace.examples]
    assert set(kept) == {"knowledge: tea", "remind 1: tea"} and len(kept) < len(server.bodies)
    assert (
        training.about["teacher"].startswith("t(") and Training("proactive").about["teacher"] == "rule-based"
    )
    assert len({training.key, replace(training, teacher=None).key, Training("proactive").key}) == 3


def test_a_reader_applies_the_adapter_as_peft_does_and_only_for_the_store(trainer, traces):
    examples = [replace(traces[0].examples[0], messages=MESSAGES, reply=" none")] * 4
    losses = trainer.sft(examples, 12)
    assert losses[-1] < losses[0]
    reader, tokens = tiny.reader(), tiny.ids(12)
    probe = Probe(tuple(tokens[:-1]), ((tokens[-1],),))

    def score():
        return reader.engine.score(reader.engine.start(), (), [probe])[0][0]

    plain = score()
    with apply_lora(trainer.adapter(), reader.engine.model):
        adapted = score()
    with torch.no_grad():
        expected = trainer.model.eval()(torch.tensor([tokens[:-1]])).logits[0, -1].log_softmax(0)[tokens[-1]]
    assert adapted == pytest.approx(float(expected), abs=1e-4) != plain

    before, wild = reader.complete(MESSAGES, 8), {name: 30 * t for name, t in trainer.adapter().items()}
    assert reader.adapted(wild).complete(MESSAGES, 8) != before == reader.complete(MESSAGES, 8)
    assert score() == plain


def test_grpo_moves_the_adapter_only_where_a_groups_rewards_differ(trainer, traces):
    def moved(reward):
        before = trainer.adapter()
        earned = trainer.grpo(traces[:2], 2, reward)
        return earned, any(not torch.equal(before[name], now) for name, now in trainer.adapter().items())

    seen = []
    assert moved(lambda trace, replies: seen.append(trace) or [1.0] * len(replies)) == ([1, 1], False)
    assert {trace.task for trace in seen} == {trace.task for trace in traces[:2]}
    assert moved(lambda trace, replies: [1.0, 0.0]) == ([0.5, 0.5], True)


def test_the_recipe_keeps_both_stages_and_evaluates_every_arm(model_folder):
    settings = ["traces=1", "pivots=1", "group=2", "held_out=2", "window=256"]
    result = run_training(
        with_options(training_for_model("proactive", str(model_folder), 1000), settings, None)
    )
    assert {name.split("/")[0] for name in result.weights.tensors} == {"sft", "grpo"}
    assert {f"{arm}.passed" for arm in ("no_agent", "untrained", "sft", "grpo")} <= set(result.metrics)
    assert (result.metrics["held_out_tasks"], len(result.curves["reward"])) == (2, 1)


@pytest.mark.parametrize("pattern", [r"yes|no", r"remind [0-9]{1,3}: [a-z]{4}", prompts.ADVICE])
def test_a_local_model_is_held_to_a_pattern(pattern):
    assert re.fullmatch(pattern, tiny.reader().fill(MESSAGES, 24, pattern).text)


def test_the_adapter_is_trained_on_the_memory_model(suite, model_folder, tmp_path):
    endpoint = {"name": "m", "url": "http://127.0.0.1:9/v1", "tokenizer": str(model_folder)}
    suite |= {
        "model": endpoint,
        "benchmarks": [{"threeh": {"tracks": ["access"], "distances": [2], "samples": 2}}],
    }
    with pytest.raises(InputError, match="proactive: an endpoint takes no adapter"):
        make_plan(load_suite(suite | {"systems": [{"proactive": {"training": "sft"}}]}))
    own = {"training": ["sft", "grpo"], "memory_model": str(model_folder)}
    (training,) = make_plan(load_suite(suite | {"systems": [{"proactive": own}]})).trainings
    assert (training.recipe, training.model.name) == ("proactive", str(model_folder))


@pytest.mark.parametrize(
    ("settings", "teacher", "message"),
    [
        (["trace=3"], None, "traces"),
        (["group=1"], None, "group: 1 .* 2"),
        ([], "some/model", "give one endpoint"),
    ],
)
def test_bad_settings_are_named(settings, teacher, message):
    with pytest.raises(InputError, match=message):
        with_options(Training("proactive"), settings, teacher)
