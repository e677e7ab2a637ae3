"""A scripted reader, and shortcuts for playing episodes without a cluster."""

import functools
from dataclasses import replace
from pathlib import Path

from safetensors.torch import save

from memhorizon.backends.models.embedder import Embedder
from memhorizon.core.benchmark import BenchmarkSetup
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Answer, Event
from memhorizon.core.meter import Meter
from memhorizon.core.reader import Completion, Reader
from memhorizon.core.suite.system import expand_systems
from memhorizon.core.training.weights import Trainable, Weights
from memhorizon.tasks.benchmarks.threeh.benchmark import ThreeH
from memhorizon.tasks.runner.memory_log import MemoryLog
from memhorizon.tasks.runner.runner import Runner
from memhorizon.tasks.runner.services import MeteredServices
from memhorizon.tasks.scoring.offline import OfflineScorer
from memhorizon.tasks.scoring.scorer import rescore
from memhorizon.tasks.training import recurrent
from memhorizon.tasks.training.retention import recipe as retention
from tests import stored, tiny

UNIT = 128


class ScriptedReader(Reader):
    """Keeps the whole history as text, and answers with `choose(history, prompt)`."""

    device = "cpu"

    def __init__(self, choose=lambda history, prompt: (prompt.options or ["said"])[0], write=None):
        self.write, self.prompts = write, []
        self.tokenizer = tiny.tokenizer()
        self.choose = choose
        self.sessions = []

    def open(self, context, window, system_prompt=""):
        self.sessions.append(ScriptedSession(self))
        return self.sessions[-1]

    def complete(self, prompt, max_tokens, *, as_json=False):
        self.prompts.append(prompt)
        reply = self.write(prompt) if self.write else " the" * max_tokens
        return reply if isinstance(reply, Completion) else Completion(reply)


class ScriptedSession:
    keys_attended = fixed_tokens = 0

    def __init__(self, reader):
        self.reader, self.events, self.asked, self.length = reader, [], [], 0

    def pin(self, tools):
        pass

    def observe(self, event):
        self.events.append(event)
        self.length += len(self.reader.tokenizer.encode(event.text))

    def losses(self, events):
        """Each token's loss is its position."""
        start = self.length
        for event in events:
            self.observe(event)
        return [float(position) if position else None for position in range(start, self.length)]

    def answer(self, steps):
        answers = []
        for step in steps:
            if isinstance(step, Event):
                self.observe(step)
            else:
                self.asked.append(([event.text for event in self.events], step))
                chosen = self.reader.choose(*self.asked[-1])
                answers.append(chosen if isinstance(chosen, Answer) else Answer(chosen))
        return answers

    def device_bytes(self):
        return 0

    def external_bytes(self):
        return 0


def shards(seed=1000, unit=UNIT, **options):
    wordings = {} if "templates" in options else {"wordings": "development"}
    return shards_of(ThreeH(**wordings | options), seed, unit)


def shards_of(benchmark, seed=1000, unit=2 * UNIT):
    return benchmark.shards(BenchmarkSetup(tiny.tokenizer(), unit, seed, Path.cwd(), sinks=4))


def script(*steps, replies=None):
    for step in steps:
        reply = yield step
        if replies is not None and reply is not None:
            replies.append(reply)
    return []


def lent(reader=None, budget=None, meter=None, log=None):
    """The services of one store."""
    reader = reader or ScriptedReader()
    rest = budget or Budget(UNIT, 48), meter or Meter(), log or MemoryLog()
    return MeteredServices("store", reader.tokenizer, reader, Embedder({}), *rest)


@functools.cache
def trained(recipe):
    """`recurrent` is trained on the tiny Llama."""
    return recurrent.train(tiny.reader(), 0) if recipe == "recurrent" else retention.train(0)


def weights(recipe):
    return Weights(save(trained(recipe).tensors))


def with_weights(part):
    needed = issubclass(part.cls, Trainable) and part.build().needs_weights
    return replace(part, weights=weights(part.cls.recipe)) if needed else part


def play(episodes, system="sinks", reader=None, budget=None):
    """The samples, graded as the driver would, and the meter."""
    (chosen,), reader, meter = expand_systems(system), reader or ScriptedReader(), Meter()
    budget = budget or Budget(UNIT, 48)
    chosen = replace(
        chosen, context=with_weights(chosen.context), stores=tuple(map(with_weights, chosen.stores))
    )
    samples = []
    for episode in episodes:
        samples += Runner(chosen, reader, Embedder({}), budget, meter).play(episode)
    return rescore(samples, OfflineScorer()), meter


def episodes_of(found):
    return (episode for shard in found for episode in shard.episodes(tiny.tokenizer()))


def scored(folder, found, *names, reader=None, budget=None):
    """The views for these systems on these shards. `reader` may be a mapping from a system's name."""
    jobs = []
    for name in names:
        own, label = reader[name] if isinstance(reader, dict) else reader, expand_systems(name)[0].label
        for shard in found:
            samples, meter = play(episodes_of([shard]), name, own, budget or Budget(2 * UNIT, 96))
            jobs.append(stored.job(label, samples, meter=meter, pooled=True))
    return stored.results(folder, *jobs)
