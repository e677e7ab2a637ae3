"""`recompute`: the sliding window with recomputation, a baseline of StreamingLLM (arXiv 2309.17453)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from memhorizon.core.benchmark import Work
from memhorizon.core.context import Context, Segment, View
from memhorizon.core.engine import Engine, Probe, Request, Tokens
from memhorizon.core.errors import require
from memhorizon.core.suite.registry import context

_MAX_REQUESTS = 256  # windows given to the engine at once, since each holds its own tokens


@context("recompute")
@dataclass
class Recompute(Context):
    """Reads the last W tokens from scratch, so nothing older can leak in.

    The window leaves room for the longest answer. Answers and latency are exact. Losses are taken `stride`
    tokens a pass (W/4 by default), so each is predicted from between W - stride + 1 and W tokens.
    A beginning-of-text token stays, and counts in W.
    """

    plain_text: ClassVar[bool] = True
    stride: int | None = None

    def __post_init__(self) -> None:
        require(self.stride is None or self.stride >= 1, f"stride is {self.stride}; it must be 1 or more")

    def open(self, engine: Engine[Any], window: int, prefix: Tokens = (), pinned: Tokens = ()) -> View:
        return RecomputedView(engine, window, min(self._stride(window), window - len(prefix)), prefix, pinned)

    def check(self, window: int) -> None:
        require(
            self._stride(window) <= window,
            f"stride ({self.stride}) is longer than window ({window}); lower it",
        )

    def model_tokens(self, work: Work, window: int) -> int:
        # Questions of one length that are asked together share a pass; about a third do.
        return (work.scored_tokens // self._stride(window) + work.questions * 2 // 3) * window

    def _stride(self, window: int) -> int:
        return self.stride or max(1, window // 4)


class RecomputedView(View):
    """Keeps the window's tokens, not their keys, and prefills them again for each loss or probe."""

    def __init__(self, engine: Engine[Any], window: int, stride: int, prefix: Tokens, pinned: Tokens) -> None:
        self._engine = engine
        self._pinned = engine.start()  # its keys depend on nothing after it, so they are cached
        engine.prefill(self._pinned, pinned)
        self._prefix = list(prefix)
        self._room = window - len(prefix)
        self._stride = stride
        self._recent: list[int] = []

    def append(self, tokens: Tokens) -> None:
        self._recent = [*self._recent, *tokens][-self._room :]

    def losses(self, tokens: Tokens) -> list[float | None]:
        losses: list[float | None] = []
        while len(losses) < len(tokens):
            done, requests = len(losses), list[Request[Any]]()
            while done < len(tokens) and len(requests) < _MAX_REQUESTS:
                # Until the window is full, one pass is exact for all the tokens that fit.
                count = max(self._stride, self._room + 1 - len(self._recent))
                targets = tokens[done : done + count]
                inputs = self._window(targets[:-1])
                unscored = max(0, len(targets) - len(inputs))  # the stream's very first token
                losses += [None] * unscored
                requests.append(Request(self._pinned, inputs, targets[unscored:], keeps_state=False))
                self.append(targets)
                done += len(targets)
            self._engine.run(requests)
            losses += [loss for request in requests for loss in request.losses]
        return losses

    def score(self, probes: Sequence[Probe]) -> list[list[float] | None]:
        return self.score_segments([((), probes)])

    def score_segments(self, segments: Sequence[Segment]) -> list[list[float] | None]:
        scores: list[list[float] | None] = []
        pending: list[tuple[Request[Any], list[int]]] = []  # each with the places of its probes in `scores`
        for number, (tokens, probes) in enumerate(segments, 1):
            self.append(tokens)
            pending += self._requests(dict(enumerate(probes, len(scores))))
            scores += [None] * len(probes)
            if len(pending) >= _MAX_REQUESTS or number == len(segments):
                self._engine.run([request for request, _ in pending])
                for request, places in pending:
                    for place, found in zip(places, request.scores, strict=True):
                        scores[place] = found
                pending = []
        return scores

    def _requests(self, probes: Mapping[int, Probe]) -> Iterator[tuple[Request[Any], list[int]]]:
        """Yields requests for the probes that fit, each with the keys of its probes."""
        # Probes of one length leave room for the same history.
        by_length: dict[int, dict[int, Probe]] = defaultdict(dict)
        for index, probe in probes.items():
            fixed = len(probe.fixed)
            if rest := probe.prompt[max(fixed, probe.length - self._room) :]:
                truncated = replace(probe, prompt=probe.prompt[:fixed] + rest)
                by_length[truncated.length - fixed][index] = truncated
        for length, group in by_length.items():
            history = self._prefix + self._recent[max(0, len(self._recent) + length - self._room) :]
            yield Request(self._pinned, history, probes=[*group.values()], keeps_state=False), [*group]

    def decode(self, prompt: Tokens) -> Iterator[int]:
        tokens = list(prompt)
        while True:
            tokens.append(self._engine.decode_one_token(self._pinned.fork(), self._window(tokens)))
            yield tokens[-1]

    def _window(self, after: Tokens) -> list[int]:
        return self._prefix + [*self._recent, *after][-self._room :]
