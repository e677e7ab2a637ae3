"""The reader for a transformers model in this process."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, groupby, islice, pairwise, takewhile
from typing import Any, Self

import torch
from transformers import AutoModelForCausalLM

from memhorizon.backends.contexts.cached import Dense
from memhorizon.backends.readers.architecture import engine_for
from memhorizon.backends.readers.files import load_tokenizer, pinned
from memhorizon.backends.readers.tokenizer import StreamTokenizer
from memhorizon.core.context import Context
from memhorizon.core.engine import Engine, Probe
from memhorizon.core.episode import Answer, Event
from memhorizon.core.errors import require
from memhorizon.core.footprint import footprint
from memhorizon.core.model import ModelFiles, ModelSpec
from memhorizon.core.reader import Prompt, Reader


def choose_device(wanted: str) -> str:
    return ("cuda" if torch.cuda.is_available() else "cpu") if wanted == "auto" else wanted


class LocalReader(Reader):
    tokenizer: StreamTokenizer

    def __init__(
        self, engine: Engine[Any], tokenizer: StreamTokenizer, device: str = "cpu", weight_bytes: int = 0
    ) -> None:
        self.engine = engine
        self.tokenizer = tokenizer
        self.device = device
        self.weight_bytes = weight_bytes

    @classmethod
    def load(cls, spec: ModelSpec, files: ModelFiles) -> Self:
        device = choose_device(spec.device)
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            files.location, dtype=getattr(torch, spec.dtype), output_loading_info=True, **pinned(files)
        )
        model, report = loaded
        # transformers fills missing weights with random ones, which would give plausible wrong scores.
        missing = sorted(report["missing_keys"])
        require(
            not missing, f"{files.location} lacks {len(missing)} weights, such as {', '.join(missing[:2])}"
        )
        engine = engine_for(model.to(device), spec.chunk, packed=True)
        return cls(engine, load_tokenizer(files), device, sum(weight.nbytes for weight in model.parameters()))

    def open(self, context: Context, window: int) -> "LocalSession":
        return LocalSession(self.engine, self.tokenizer, context, window)

    def complete(self, prompt: str, max_tokens: int) -> str:
        (answer,) = self.open(Dense(), 0).answer([Prompt((), prompt, max_tokens=max_tokens)])
        require(answer.text is not None, "a store's prompt is longer than the model's trained length")
        return answer.text or ""


class LocalSession:
    """Turns text into tokens for a context's view, and watches what the engine does for it."""

    def __init__(
        self, engine: Engine[Any], tokenizer: StreamTokenizer, context: Context, window: int
    ) -> None:
        self._engine = engine
        self._tokenizer = tokenizer
        self._view = context.open(engine, window, tokenizer.prefix)
        self.length = 0
        self.keys_attended = 0

    def observe(self, event: Event) -> None:
        with self._watched():
            self._view.append(self._take(event))

    def losses(self, events: Sequence[Event]) -> list[float | None]:
        with self._watched():
            losses = self._view.losses([token for event in events for token in self._take(event)])
        _check_finite(loss for loss in losses if loss is not None)
        return losses

    def answer(self, steps: Sequence[Event | Prompt]) -> list[Answer]:
        answers = []
        with self._watched():
            for free, run in groupby(steps, lambda step: isinstance(step, Prompt) and not step.options):
                if free:
                    answers += [self._generate(step) for step in run if isinstance(step, Prompt)]
                else:
                    answers += self._choose_along(list(run))
        return answers

    # Results come back as Python numbers, so a GPU has finished its work when the clock is read.
    def time_answer(self, prompt: Prompt) -> float | None:
        self._view.catch_up()
        self.answer([prompt])  # the first pass of a new shape also builds its kernels
        start = time.perf_counter()
        (answer,) = self.answer([prompt])
        return None if answer.text is None else time.perf_counter() - start

    def time_tokens(self, count: int) -> list[float]:
        tokens = self._view.decode(self._tokenizer.encode("The"))
        # The first token also pays for the prompt, so the clock starts after it.
        ticks = [time.perf_counter() for _ in islice(tokens, count + 1)]
        return [after - before for before, after in pairwise(ticks)]

    def device_bytes(self) -> int:
        return footprint(self._view)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        self._engine.keys_attended = 0
        yield
        self.keys_attended = max(self.keys_attended, self._engine.keys_attended)

    def _take(self, event: Event) -> list[int]:
        tokens = self._tokenizer.encode(event.text if event.role is None else f"{event.role}: {event.text}\n")
        self.length += len(tokens)
        return tokens

    def _notes(self, prompt: Prompt) -> list[int]:
        return [token for note in prompt.notes for token in self._tokenizer.encode(note)]

    def _choose_along(self, steps: Sequence[Event | Prompt]) -> list[Answer]:
        legs: list[tuple[list[int], list[Probe]]] = [([], [])]
        for step in steps:
            if isinstance(step, Prompt):
                legs[-1][1].append(self._probe(step))
            elif legs[-1][1]:
                legs.append((self._take(step), []))
            else:
                legs[-1][0].extend(self._take(step))
        prompts = [step for step in steps if isinstance(step, Prompt)]
        return [_choose(*pair) for pair in zip(prompts, self._view.score_along(legs), strict=True)]

    def _probe(self, prompt: Prompt) -> Probe:
        # An option can merge with the end of the question, so each is tokenised together with it.
        wholes = [self._tokenizer.encode(prompt.text + option) for option in prompt.options]
        same = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*(w[:-1] for w in wholes), strict=False))
        shared = len(list(same))
        require(shared > 0, f"the question {prompt.text!r} is too short to score options after")
        return Probe((*self._notes(prompt), *wholes[0][:shared]), tuple(tuple(w[shared:]) for w in wholes))

    def _generate(self, prompt: Prompt) -> Answer:
        stream = self._view.decode([*self._notes(prompt), *self._tokenizer.encode(prompt.text)])
        if (first := next(stream, None)) is None:
            return Answer(None)
        tokens = takewhile(lambda token: token != self._tokenizer.end, chain([first], stream))
        return Answer(self._tokenizer.decode(list(islice(tokens, prompt.max_tokens))))


def _choose(prompt: Prompt, scores: list[float] | None) -> Answer:
    if scores is None:
        return Answer(None)
    _check_finite(scores)
    return Answer(prompt.options[scores.index(max(scores))], tuple(scores))


def _check_finite(values: Iterable[float]) -> None:
    if not all(map(math.isfinite, values)):
        raise FloatingPointError("the model's output is not finite; try a wider model.dtype")
