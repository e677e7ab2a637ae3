"""Loads a transformers model, and turns prompts into the engine's probes and their results into answers."""

import functools
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any, Self

import torch

from memhorizon.backends.engine.decoding.text import (
    GrammarDecoder,
    GreedyDecoder,
    json_grammar,
    regex_grammar,
)
from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.engine.model.architecture import has_recurrent_state
from memhorizon.backends.footprint import payload_bytes
from memhorizon.backends.models.devices import load_on_device
from memhorizon.backends.models.files import load_tokenizer
from memhorizon.backends.models.history_encoder import AnswerDecoder, HistoryEncoder
from memhorizon.backends.models.lora import apply_lora
from memhorizon.backends.models.tokenizer import StreamTokenizer
from memhorizon.backends.models.verbatim_encoder import VerbatimEncoder
from memhorizon.core.context import Context
from memhorizon.core.engine import Engine, Probe, Tokens, check_finite
from memhorizon.core.episode import Answer, Event, Note, Slots, VerbatimChat
from memhorizon.core.errors import require
from memhorizon.core.reader import Completion, Messages, Prompt, Reader
from memhorizon.core.reply_format import ReplyFormat
from memhorizon.core.suite.model import ModelFiles, ModelSpec
from memhorizon.core.text.transcript import strip_footer
from memhorizon.core.tools import Tool


@dataclass(eq=False)
class LocalReader(Reader):
    """A reader that runs an engine in this process."""

    engine: Engine[Any]
    tokenizer: StreamTokenizer
    device: str = "cpu"
    weight_bytes: int = 0
    adapter: Mapping[str, torch.Tensor] = field(default_factory=dict)

    @classmethod
    def load(cls, spec: ModelSpec, files: ModelFiles) -> Self:
        tokenizer = load_tokenizer(replace(files, chat_template=spec.chat_template))
        model, device = load_on_device(spec, files)
        weight_bytes = sum(weight.nbytes for weight in model.parameters())
        engine = build_engine(model, spec.chunk, packed=True, in_place=True)
        return cls(engine, tokenizer, device, weight_bytes)

    @functools.cached_property
    def bytes_per_key(self) -> int:
        """How much one more token adds to the model's state."""
        state, sizes = self.engine.start(), []
        for _ in range(2):
            self.engine.prefill(state, self.tokenizer.timing_prompt[:1])
            sizes.append(payload_bytes(state))
        return sizes[1] - sizes[0]

    @property
    def is_recurrent(self) -> bool:
        config = getattr(self.engine.model, "config", None)  # a network from scratch has none
        return config is not None and has_recurrent_state(config)

    def open(self, context: Context, window: int, system_prompt: str = "") -> "LocalSession":
        return LocalSession(self, context, window, system_prompt)

    def complete(self, prompt: str | Messages, max_tokens: int, *, as_json: bool = False) -> Completion:
        if as_json:
            return self._constrained(prompt, max_tokens, json_grammar({"type": "object"}))
        return self._generate(prompt, max_tokens, GreedyDecoder(self.tokenizer, max_tokens, one_line=False))

    def fill(self, messages: Messages, max_tokens: int, pattern: str) -> Completion:
        return self._constrained(messages, max_tokens, regex_grammar(pattern))

    def respond(self, messages: Messages, max_tokens: int, form: ReplyFormat) -> Completion:
        grammar = json_grammar(form.reply_schema)
        return self._constrained(form.prompt(messages), max_tokens, grammar).parsed(form)

    def adapted(self, adapter: Mapping[str, torch.Tensor]) -> Self:
        return replace(self, adapter={name: tensor.to(self.device) for name, tensor in adapter.items()})

    def _constrained(self, prompt: str | Messages, max_tokens: int, grammar: str) -> Completion:
        return self._generate(prompt, max_tokens, GrammarDecoder(self.tokenizer, max_tokens, grammar))

    def _generate(self, prompt: str | Messages, max_tokens: int, decoder: GreedyDecoder) -> Completion:
        if isinstance(prompt, str):
            tokens = self.tokenizer.prefix + self.tokenizer.encode(prompt)
        else:
            tokens = self.tokenizer.chat(prompt)
        limit = self.engine.max_length
        require(
            limit is None or len(tokens) + max_tokens - 1 <= limit,
            f"a store's prompt and its reply take {len(tokens) + max_tokens:,} tokens, more than the "
            f"{limit or 0:,} that the model was trained on; give the system a memory_model",
        )
        require(tokens, "a store's prompt is empty")
        return self._decode(tokens, decoder)

    def _decode(self, tokens: Tokens, decoder: GreedyDecoder) -> Completion:
        with apply_lora(self.adapter, self.engine.model):
            self.engine.generate(tokens, decoder, decoder.limit)
        return decoder.completion()


class LocalSession:
    """One history, tokenised into a context's view. It meters the keys that the engine attends to."""

    def __init__(self, reader: LocalReader, context: Context, window: int, system_prompt: str = "") -> None:
        self._reader = reader
        self._has_system_prompt = bool(system_prompt)
        self._engine = reader.engine
        self._device = torch.device(reader.device)
        self._tokenizer = reader.tokenizer
        self._open = functools.partial(context.open, reader.engine, window)
        self._view = self._open(reader.tokenizer.prefix)
        self._encoder = HistoryEncoder(reader.tokenizer, context.remembers, system_prompt)
        # A pinned header would be the attention sinks that this context is meant to lack.
        self._pins_header = not context.evicts_keys or context.reserved() > 0
        self._window = window if context.remembers and context.in_view(window) is not None else None
        self._remembers = context.remembers
        self._started = False
        self._pinned_tokens = 0
        self._event_starts: list[int] = []
        self._event_ids: list[str] = []
        self.length = 0
        self.keys_attended = 0
        self.fixed_tokens = 0

    def pin(self, tools: tuple[Tool, ...]) -> None:
        require(not self.length, "an episode must give its Toolset before any event")
        self._open_with_header(tools)

    def observe(self, event: Event) -> None:
        self._start([event])
        with self._metered():
            self._view.append(self._encode_event(event))

    def losses(self, events: Sequence[Event]) -> list[float | None]:
        self._start(events)
        with self._metered():
            losses = self._view.losses([token for event in events for token in self._encode_event(event)])
        self._synchronize()
        check_finite(loss for loss in losses if loss is not None)
        return losses

    def answer(self, steps: Sequence[Event | Prompt]) -> list[Answer]:
        self._start(steps)
        segments: list[tuple[list[int], list[Probe]]] = [([], [])]
        asked = []
        for step in steps:
            tokens, probes = segments[-1]
            if isinstance(step, Prompt):
                probe, decoder = self._encoder.probe(step)
                self.fixed_tokens = max(self.fixed_tokens, self._pinned_tokens + len(probe.fixed))
                if step.tools or self._has_system_prompt:
                    self._check_length(probe)
                probes.append(probe)
                asked.append((step, decoder, self.length))
            elif probes:
                segments.append((self._encode_event(step), []))
            else:
                tokens += self._encode_event(step)
        with self._metered():
            results = self._view.score_segments(segments)
        self._synchronize()
        return [
            replace(_answer(prompt, decoder, scores), slots=self._slots(length))
            for (prompt, decoder, length), scores in zip(asked, results, strict=True)
        ]

    def verbatim(self, chat: VerbatimChat) -> Self:
        self._encoder = VerbatimEncoder(self._tokenizer, chat, remembers=self._remembers)
        self._open_with_header(())
        self.observe(Event(""))
        return self

    def time_answer(self, prompt: Prompt) -> float | None:
        self._view.flush()
        self._synchronize()
        if prompt.options:  # a single pass, much of which would go on building kernels for its shape
            self.answer([prompt])
        start = time.perf_counter()
        (answer,) = self.answer([prompt])
        return None if answer.text is None else time.perf_counter() - start

    def time_tokens(self, count: int) -> list[float]:
        tokens = self._view.decode(self._tokenizer.timing_prompt)
        # The first token also pays for the prompt, so the clock starts after it.
        # Each comes back as a Python number, so a GPU has finished by then.
        ticks = [time.perf_counter() for _ in islice(tokens, count + 1)]
        return [after - before for before, after in pairwise(ticks)]

    def device_bytes(self) -> int:
        """Leaves out the keys of the pinned prompt, which is not charged to any budget."""
        pinned = self._pinned_tokens and self._pinned_tokens * self._reader.bytes_per_key
        return max(0, payload_bytes(self._view) - pinned)

    def external_bytes(self) -> int:
        return self._view.external_bytes()

    def _start(self, steps: Sequence[Event | Prompt]) -> None:
        """Puts the template's header and the system prompt before a history that starts as a conversation."""
        if steps and not self._started:
            first = steps[0].content if isinstance(steps[0], Prompt) else steps[0].role
            if first is not None and (self._tokenizer.chat_format or self._has_system_prompt):
                self._open_with_header(())
            self._started = True

    def _check_length(self, probe: Probe) -> None:
        """Refuses a fixed prompt that pushes a window past the trained length, where answers fall apart."""
        fixed, limit = self._pinned_tokens + len(probe.fixed), self._engine.max_length
        if self._window and limit:
            require(
                fixed + min(self._window, self.length + probe.length - len(probe.fixed)) <= limit,
                f"the system prompt and the tools take {fixed:,} tokens, and with window ({self._window:,}) "
                f"that is over the {limit:,} that the model was trained on; lower window, or shorten them",
            )

    def _open_with_header(self, tools: tuple[Tool, ...]) -> None:
        tokens, self._started = self._encoder.header(tools), True
        if tools or self._has_system_prompt or self._pins_header:
            self._view, self._pinned_tokens = self._open((), tokens), len(tokens)
        else:
            self._view, self._pinned_tokens = self._open(tokens), 0

    @contextmanager
    def _metered(self) -> Iterator[None]:
        self._engine.keys_attended = 0
        yield
        self.keys_attended = max(self.keys_attended, self._engine.keys_attended - self._pinned_tokens)

    def _synchronize(self) -> None:
        """Waits for the GPU, whose queued work would be charged to whatever is timed next."""
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)

    def _encode_event(self, event: Event) -> list[int]:
        tokens = self._encoder.event(event)
        self._event_starts.append(self.length)
        self._event_ids.append(event.id)
        self.length += len(tokens)
        return tokens

    def _slots(self, length: int) -> Slots | None:
        """Returns a note for each event with tokens in the slots. An ellipsis stands for evicted tokens."""
        if not (slots := self._view.slot_contents(length)):
            return None
        runs: dict[int, list[list[int]]] = defaultdict(list)  # of consecutive tokens, by event
        previous = -1
        for position, token in zip(slots.positions, slots.tokens, strict=True):
            if position >= 0:
                event_runs = runs[bisect_right(self._event_starts, position) - 1]
                if not event_runs or position != previous + 1:
                    event_runs.append([])
                event_runs[-1].append(token)
            previous = position
        texts = {event: " …".join(map(self._tokenizer.decode, runs[event])).strip() for event in runs}
        notes = (Note(text, (self._event_ids[event],)) for event, text in texts.items() if text)
        return Slots(tuple(notes), slots.recent)


def _answer(prompt: Prompt, decoder: AnswerDecoder, scores: list[float] | None) -> Answer:
    if scores is None:
        return Answer(None)
    if decoder:
        answer = decoder.answer()
        return replace(answer, text=strip_footer(answer.text)) if answer.text and prompt.lead else answer
    check_finite(scores)
    return Answer(prompt.options[scores.index(max(scores))], tuple(scores))
