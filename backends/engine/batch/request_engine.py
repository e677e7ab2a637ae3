"""The base of engines whose every call is a request, so that it can wait to run with those of others."""

from abc import abstractmethod
from collections.abc import Sequence

from memhorizon.core.engine import Engine, Probe, Request, StateT, Tokens


class RequestEngine(Engine[StateT]):
    @abstractmethod
    def _complete(self, requests: Sequence[Request[StateT]]) -> None:
        """Returns once the requests, none of them empty, have their results."""

    def run(self, requests: Sequence[Request[StateT]]) -> None:
        if requests := [request for request in requests if request.tokens or request.probes]:
            self._complete(requests)
            self.keys_attended = max(self.keys_attended, *(request.keys_attended for request in requests))

    def prefill(self, state: StateT, tokens: Tokens, targets: Tokens = ()) -> list[float]:
        self.run([request := Request(state, tokens, targets)])
        return request.losses

    def score(self, state: StateT, tokens: Tokens, probes: Sequence[Probe]) -> list[list[float]]:
        self.run([request := Request(state, tokens, probes=probes)])
        return request.scores
