"""A job's side of the gateway: it sends the job's requests, and adds what they used to the job's meter."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from memhorizon.backends.models.endpoint.gateway.batch import Batch, Receipt, Send, cap_name
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.core.meter import Meter
from memhorizon.core.process.turns import Turn
from memhorizon.core.run.versions import digest
from memhorizon.core.sample import RETRYABLE
from memhorizon.core.suite.endpoint import Endpoint


class MeteredEndpoint:
    """A reply that was shared with another job, or read from the journal, is metered like any other."""

    def __init__(
        self,
        spec: Endpoint,
        meter: Meter,
        send: Send,
        job: str = "",
        *,
        billed: Endpoint | None = None,
        role: str = "",
    ) -> None:
        """The `max_cost` of `billed`, by default the endpoint itself, covers the requests."""
        self.spec, self.meter = spec, meter
        self.has_old_replies = False
        self._send = send
        self._batch = Batch(spec, (), job, cap_name(billed or spec, role), (billed or spec).max_cost, role)
        self._drawn: Counter[str] = Counter()
        self._lock = threading.Lock()
        meter.requests = meter.retries = meter.input_tokens = meter.output_tokens = 0
        meter.aside_input_tokens = meter.aside_output_tokens = 0

    @property
    def cost(self) -> float:
        meter = self.meter
        tokens = meter.input_tokens, meter.output_tokens, meter.cached_input_tokens
        asides = meter.aside_input_tokens, meter.aside_output_tokens, meter.aside_cached_input_tokens
        return self.spec.cost(*((own or 0) + (aside or 0) for own, aside in zip(tokens, asides, strict=True)))

    def send(
        self, requests: Sequence[Request], history: int | None = None, turn: Turn | None = None
    ) -> list[Reply]:
        """With a `history`, a model that samples gives each of its equal requests a reply of its own."""
        if not requests:
            return []
        if history is not None and self.spec.temperature != 0:
            requests = [self._with_draw(request, history) for request in requests]
        result = self._send(replace(self._batch, requests=requests))
        receipts = result.receipts
        if turn and turn.server == self.spec.account:
            turn.turns.set_room(turn.server, result.histories)
        with self._lock:
            for request, receipt in zip(requests, receipts, strict=True):
                self._meter(request, receipt)
        return [receipt.reply for receipt in receipts]

    def tally(self, name: str, *, fault: bool = False) -> None:
        with self._lock:
            self.meter.tally(name, 1, fault=fault)

    def _with_draw(self, request: Request, history: int) -> Request:
        """Numbers the request in a way that is the same when the job runs again."""
        place = digest(self._batch.job, history, request.messages, request.tools)
        with self._lock:
            self._drawn[place] += 1
            return replace(request, draw=f"{place} {self._drawn[place]}")

    def _meter(self, request: Request, receipt: Receipt) -> None:
        meter, reply, bill = self.meter, receipt.reply, receipt.bill
        for name, amount in bill.counts.items():
            if request.aside and name.endswith("_tokens"):
                name = "aside_" + name.removeprefix("aside_")
            setattr(meter, name, (getattr(meter, name) or 0) + amount)
        for counts, fault in ((bill.tallies, False), (bill.faults, True)):
            for name, amount in counts.items():
                meter.tally(name, amount, fault=fault)
        meter.unanswered += reply.status in RETRYABLE and not request.aside
        self.has_old_replies |= receipt.from_other_run
        if reply.seconds is not None and reply.load is not None and not request.aside:
            meter.request_seconds.append(round(reply.seconds, 4))
            meter.request_loads.append(reply.load)
