"""Runs trace collection, SFT, GRPO and evaluation, in that order. The model is its own frozen actor."""

import functools
from collections.abc import Sequence
from itertools import islice

from safetensors.torch import save

from memhorizon.backends.models.endpoint.reader import EndpointReader
from memhorizon.backends.models.local import LocalReader
from memhorizon.backends.stores.common.text import truncate_to_tokens
from memhorizon.backends.stores.proactive.bank import InvalidReply
from memhorizon.backends.stores.proactive.store import REMINDER_PREFIX
from memhorizon.core.errors import require
from memhorizon.core.reader import Completion, Reader
from memhorizon.core.suite.model import ModelFiles
from memhorizon.core.suite.system import DEFAULT_CONTEXT, expand_systems
from memhorizon.core.text.transcript import build_prompt
from memhorizon.core.training.weights import Weights
from memhorizon.tasks.benchmarks.agent.actions import parse_action
from memhorizon.tasks.benchmarks.agent.world import passes_with
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.runner.services import format_note
from memhorizon.tasks.training.output import RecipeOutput
from memhorizon.tasks.training.proactive.evaluation import evaluate
from memhorizon.tasks.training.proactive.lora_trainer import LoraTrainer, check_device
from memhorizon.tasks.training.proactive.options import ProactiveOptions
from memhorizon.tasks.training.proactive.teacher import Trace, collect_traces


def train(
    actor: LocalReader,
    files: ModelFiles,
    options: ProactiveOptions,
    teacher: EndpointReader | None,
    seed: int,
) -> RecipeOutput:
    check_device(actor.device)  # before the teacher is paid
    load_catalog()
    collected = collect_traces(teacher, actor.tokenizer, options.budget, seed)
    traces = list(islice(collected, options.traces + options.pivots))
    examples = [example for trace in traces[: options.traces] for example in trace.examples]
    pivots = [trace for trace in traces[options.traces :] if trace.pivot]
    require(examples, "the store rejected every reply of the teacher; choose a stronger one")
    require(pivots, "the teacher saved nothing before a decisive step; choose a stronger one")

    trainer = LoraTrainer(files, actor.tokenizer, actor.device, options.rank, seed)
    losses = trainer.sft(examples, options.epochs)
    tensors = {f"sft/{name}": tensor for name, tensor in trainer.adapter().items()}
    means = trainer.grpo(pivots, options.group, functools.partial(rewards, actor))
    tensors |= {f"grpo/{name}": tensor for name, tensor in trainer.adapter().items()}

    # A group whose replies all earn the same teaches nothing.
    sizes = {"examples": len(examples), "pivots": len(pivots), "mixed_groups": sum(0 < r < 1 for r in means)}
    metrics = evaluate(actor, Weights(save(tensors)), options, seed) | sizes
    if teacher:
        metrics["teacher.input_tokens"] = teacher.endpoint.meter.input_tokens or 0
        metrics["teacher.output_tokens"] = teacher.endpoint.meter.output_tokens or 0
    return RecipeOutput(tensors, losses, metrics, {"reward": dict(enumerate(means, 1))})


def rewards(actor: Reader, trace: Trace, replies: Sequence[str]) -> list[float]:
    """Returns GRPO's rewards: 1 if the actor passes after a reply, else 0. A rejected reply is silence."""
    task, services = trace.task, trace.store.services
    question, budget = task.question(task.decisive, task.decisive.text, actor.tokenizer), services.budget
    limit = budget.read_tokens or budget.window

    def notes(reply: str) -> tuple[str, ...]:
        cut = len(actor.tokenizer.encode(reply)) >= trace.store.reply_tokens
        try:
            text = trace.store.parse_reminder(Completion(reply, cut=cut))
        except InvalidReply:
            return ()
        return (format_note(truncate_to_tokens(REMINDER_PREFIX + text, limit, services)),) if text else ()

    prompts = [build_prompt(question, notes(reply)) for reply in replies]
    distinct = list(dict.fromkeys(prompts))
    history = [event for request in task.requests[:-1] for event in task.ideal_events(request)]
    session = actor.open(expand_systems(DEFAULT_CONTEXT)[0].context.build(), budget.window)
    answers = dict(zip(distinct, session.answer([*history, *distinct]), strict=True))
    return [float(passes_with(task, parse_action(answers[prompt]))) for prompt in prompts]
