"""Shares whole streams on an engine that cannot batch, such as that of a model with recurrent layers."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NoReturn, TypeAlias

from memhorizon.backends.engine.batch.request_engine import RequestEngine
from memhorizon.backends.engine.sequential import TransformersEngine, TransformersState
from memhorizon.core.engine import Decoder, Request, Tokens

_Requests: TypeAlias = Sequence[Request[TransformersState]]


class SubmittingEngine(RequestEngine[TransformersState]):
    """The engine of one history, which leaves it to `submit` to run its requests."""

    def __init__(self, engine: TransformersEngine, submit: Callable[[_Requests], None]) -> None:
        self._engine, self._submit = engine, submit
        self.model, self.chunk, self.max_length = engine.model, engine.chunk, engine.max_length

    @property
    def backbone(self) -> NoReturn:
        self._engine.refuse_own_cache()

    def start(self, window: int | None = None, sinks: int = 0) -> TransformersState:
        state = self._engine.start(window, sinks)
        state.content = self._engine.empty_contents[window, sinks if window else 0]
        return state

    def receptive_field(self, state: TransformersState) -> None:
        self._engine.receptive_field(state)

    def _complete(self, requests: _Requests) -> None:
        self._submit(requests)

    def generate(self, prompt: Tokens, decoder: Decoder, limit: int) -> None:
        self._engine.generate(prompt, decoder, limit)

    def decode_one_token(self, state: TransformersState, tokens: Tokens) -> int:
        state.content = object()
        return self._engine.decode_one_token(state, tokens)


def execute_sequentially(engine: TransformersEngine, requests: _Requests) -> None:
    """Requests that differ only in what their probes ask read their tokens once."""
    groups: dict[Hashable, list[Request[TransformersState]]] = defaultdict(list)
    for request in requests:
        places = frozenset(probe.from_end for probe in request.probes)
        groups[request.state.content, tuple(request.tokens), tuple(request.targets), places].append(request)
    for group in groups.values():
        _execute_group(engine, group)


def _execute_group(engine: TransformersEngine, group: _Requests) -> None:
    def meter(requests: _Requests) -> None:
        for request in requests:
            request.keys_attended = max(request.keys_attended, engine.keys_attended)
        engine.keys_attended = 0

    state, tokens, done = group[0].state, group[0].tokens, 0
    if tokens:  # several histories may hold one state, so it is copied before it is changed
        state = state.fork()
        state.content = object()
    engine.keys_attended = 0
    for from_end in sorted({probe.from_end for probe in group[0].probes}, reverse=True):
        engine.prefill(state, tokens[done : len(tokens) - from_end])
        done = len(tokens) - from_end
        meter(group)
        for request in group:
            probes = [replace(probe, from_end=0) for probe in request.probes if probe.from_end == from_end]
            request.scores += engine.score(state, (), probes)
            meter([request])
    losses = engine.prefill(state, tokens[done:], group[0].targets)
    meter(group)
    for request in group:
        request.losses = list(losses)
        if request.keeps_state:
            vars(request.state).update(vars(state))
