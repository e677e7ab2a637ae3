"""The one place from which a run's requests are sent, so that every limit holds over all its workers."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from memhorizon.backends.disk import raise_open_file_limit
from memhorizon.backends.models.endpoint.client import STOPPED, Client
from memhorizon.backends.models.endpoint.gateway.batch import Batch, BatchResult, Receipt, cap_name
from memhorizon.backends.models.endpoint.gateway.journal import Journal
from memhorizon.backends.models.endpoint.gateway.prefix_queue import PrefixQueue, Queued, prefixes
from memhorizon.backends.models.endpoint.gateway.request_kind import kind_of, model_identity
from memhorizon.backends.models.endpoint.limits.spend_cap import Payer, SpendCap
from memhorizon.backends.models.endpoint.limits.throttle import Throttle
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.endpoint.steps import Steps
from memhorizon.backends.models.endpoint.usage import Bill
from memhorizon.core.run.versions import digest, source_version
from memhorizon.core.sample import RETRYABLE
from memhorizon.core.suite.endpoint import Endpoint

_MAX_FAILURES = 8  # of one job in a row, after which its other requests are not sent
_DRAIN_SECONDS = 2  # for which a run that is stopped waits for replies that are already paid for


@dataclass
class _Pending:
    """A request without a reply, and all who wait for it."""

    key: str
    request: Request
    waiting: list[tuple[Batch, Callable[[Receipt], None]]] = field(default_factory=list)


@dataclass
class _Server:
    throttle: Throttle
    queue: PrefixQueue[_Pending] = field(default_factory=PrefixQueue)
    senders: int = 0


class Gateway:
    """Sends each distinct request once, and answers from the journal those that it has a reply to."""

    def __init__(
        self, endpoints: Iterable[Endpoint], journal: Journal | None = None, patience: float = 0
    ) -> None:
        self.caps: dict[str, SpendCap] = defaultdict(SpendCap)
        self.counts: Counter[str] = Counter()  # of requests: answered, shared and unanswered
        self._journal = journal or Journal()
        self._patience = patience
        raise_open_file_limit()
        specs = defaultdict(list)
        for endpoint in endpoints:
            specs[endpoint.account].append(endpoint)
        self._servers = {
            account: _Server(Throttle(each, self._journal.levels.get(cap_name(each[0]), 0)))
            for account, each in specs.items()
        }
        self._clients: dict[Endpoint, tuple[Client, str]] = {}
        self._pending: dict[str, _Pending] = {}
        self._ranks: dict[str, int] = {}  # the job that asked first is served first, so that it ends first
        self._failures: Counter[tuple[str, str]] = Counter()  # by job and cap, like the next
        self._given_up: dict[tuple[str, str], Reply] = {}
        self._crash: Exception | None = None
        self._closed = False
        self._lock = threading.RLock()
        for (cap, job), cost in self._journal.charges.items():
            self.caps[cap].charge(job, cost, self._journal.overruns[cap])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for server in self._servers.values():
            server.throttle.close()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while any(server.senders for server in self._servers.values()) and time.monotonic() < deadline:
            time.sleep(0.01)
        for pending in list(self._pending.values()):
            self._finish(pending, Receipt(STOPPED, Bill()))
        for client, _ in self._clients.values():
            client.close()
        self._journal.close()

    def check(self) -> None:
        """Raises what stopped the sending, such as a disk too full for the journal."""
        if self._crash:
            raise self._crash

    @property
    def has_endpoints(self) -> bool:
        return bool(self._servers)

    @property
    def in_flight(self) -> int:
        return sum(server.throttle.in_flight for server in self._servers.values())

    @property
    def spent(self) -> float:
        return sum(cap.spent for cap in list(self.caps.values()))

    @property
    def has_reached_a_cap(self) -> bool:
        return any(reply.status == "capped" for reply in list(self._given_up.values()))

    def summary(self) -> str | None:
        """Says what this command sent, and what the whole run has spent."""
        if not (counts := self.counts).total():
            return None
        limits = " and ".join(
            dict.fromkeys(str(server.throttle.settled) for server in self._servers.values())
        )
        parts = [f"{counts['answered']:,} requests answered, at a concurrency of {limits}"]
        parts += [f"{counts['shared']:,} more had a reply already"] * bool(counts["shared"])
        parts += [f"{counts['unanswered']:,} got none"] * bool(counts["unanswered"])
        return "; ".join([*parts, *[f"the run has spent {self.spent:.4g}"] * bool(self.spent)])

    def concurrency(self, endpoint: Endpoint) -> int:
        return self._servers[endpoint.account].throttle.settled

    def has_found_limit(self, endpoint: Endpoint) -> bool:
        """Returns whether the server was seen to gain nothing from more than its `concurrency`."""
        return self._servers[endpoint.account].throttle.has_found_limit

    def histories(self, endpoint: Endpoint) -> int:
        """Returns how many histories should be open to keep this endpoint busy."""
        return self._servers[endpoint.account].throttle.histories

    def cancel(self, job: str, cap: str) -> None:
        """Sends no more of the requests that only this job waits for."""
        self._given_up.setdefault((job, cap), STOPPED)

    def send(self, batch: Batch) -> BatchResult:
        return self.submit(batch).result()

    def submit(self, batch: Batch) -> Future[BatchResult]:
        result: Future[BatchResult] = Future()
        receipts: dict[int, Receipt] = {}
        server = self._servers[batch.endpoint.account]

        def deliver(index: int, receipt: Receipt) -> None:
            receipts[index] = receipt
            if len(receipts) == len(batch.requests):
                ordered = [receipts[at] for at in range(len(receipts))]
                result.set_result(BatchResult(ordered, server.throttle.histories))

        _, identity = self._client(batch.endpoint)
        for index, given in enumerate(batch.requests):
            request = replace(given, aside=False)  # that is for the job's meter alone
            key, starts = digest(identity, vars(request) | {"tokens": None}), prefixes(request)
            with self._lock:
                if self._closed:
                    deliver(index, Receipt(STOPPED, Bill()))
                elif receipt := self._journal.get(key):
                    self.counts["shared"] += 1
                    deliver(index, receipt)
                else:
                    if key not in self._pending:
                        self._pending[key] = _Pending(key, request)
                        rank = self._ranks.setdefault(batch.job, len(self._ranks))
                        server.queue.push(self._pending[key], rank, starts)
                    self._pending[key].waiting.append((batch, partial(deliver, index)))
                    self._start_senders(server)
        return result

    def _client(self, spec: Endpoint) -> tuple[Client, str]:
        """Returns the endpoint's client, and a hash of all that decides its replies."""
        with self._lock:
            if spec not in self._clients:
                client = Client(spec, self._servers[spec.account].throttle, patience=self._patience)
                version = source_version("backends/models/endpoint/*.py")
                self._clients[spec] = client, digest(model_identity(spec), version)
            return self._clients[spec]

    def _next(self, server: _Server) -> Queued[_Pending] | None:
        return server.queue.pop() if server.senders < server.throttle.limit and not self._closed else None

    def _start_senders(self, server: _Server) -> None:
        while queued := self._next(server):
            server.senders += 1
            # A daemon, so that Ctrl-C does not wait for a slow server.
            threading.Thread(target=self._send_continually, args=(server, queued), daemon=True).start()

    def _send_continually(self, server: _Server, queued: Queued[_Pending] | None) -> None:
        while queued:
            try:
                receipt = self._send(queued.item)
            except Exception as error:
                self._crash, receipt = self._crash or error, Receipt(STOPPED, Bill())
            with self._lock:
                self._finish(queued.item, receipt)
                server.queue.done(queued)
                server.senders -= 1
                if queued := self._next(server):
                    server.senders += 1
                self._start_senders(server)

    def _send(self, pending: _Pending) -> Receipt:
        """Sends a request for the first job that still wants it, which also pays for it."""
        with self._lock:
            wanted = [batch for batch, _ in pending.waiting if (batch.job, batch.cap) not in self._given_up]
            batch = (wanted or [pending.waiting[0][0]])[0]
            payer = Payer(self.caps[batch.cap], batch.max_cost, batch.job, partial(self._record, batch))
        owner = batch.job, batch.cap
        if self._crash or not wanted:
            return Receipt(self._given_up.get(owner, STOPPED), Bill())
        request = pending.request
        about = {
            "request_kind": kind_of(batch, request),
            "tokens": request.tokens,
            "limit": request.max_tokens,
        }
        steps = Steps(partial(self._recall_step, pending.key))
        reply, bill = self._client(batch.endpoint)[0].send(request, payer, steps)
        if reply.status in RETRYABLE:
            for step, paid in steps.answered.items():
                self._journal.put(f"{pending.key} {step}", Receipt(*paid), pinned=False)
        else:
            self._journal.put(pending.key, Receipt(reply, bill), pinned=bool(batch.endpoint.version), **about)
        with self._lock:
            self._failures[owner] = self._failures[owner] + 1 if reply.status == "failed" else 0
            if reply.status == "capped":
                self._given_up.setdefault(owner, reply)
            elif self._failures[owner] >= _MAX_FAILURES:
                detail = f"not sent, after {_MAX_FAILURES} failures in a row; the last was {reply.detail}"
                self._given_up.setdefault(owner, Reply(status="failed", detail=detail))
        return Receipt(reply, bill)

    def _recall_step(self, key: str, step: str) -> tuple[Reply, Bill] | None:
        kept = self._journal.get(f"{key} {step}")
        return (kept.reply, kept.bill) if kept else None

    def _record(self, batch: Batch, kind: str, fields: Mapping[str, Any]) -> None:
        line = {"cap": batch.cap, "max_cost": batch.max_cost, "job": batch.job, **fields}
        if kind == "ended":
            line |= {"server": cap_name(batch.endpoint), "concurrency": self.concurrency(batch.endpoint)}
            line["is_limit"] = self.has_found_limit(batch.endpoint)
        self._journal.append(kind, line, sync=kind == "sent" and batch.max_cost is not None)

    def _finish(self, pending: _Pending, receipt: Receipt) -> None:
        with self._lock:
            if self._pending.pop(pending.key, None):
                answered = receipt.reply.status not in RETRYABLE
                self.counts["answered" if answered else "unanswered"] += receipt.reply is not STOPPED
                self.counts["shared"] += answered * (len(pending.waiting) - 1)
                for _, deliver in pending.waiting:
                    deliver(receipt)
