"""What all conversations and users share, and the opening of one set of stores with it."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from threading import Lock, RLock
from typing import Any, TypeVar

from transformers.utils.logging import disable_progress_bar

from memhorizon.backends.models.embedder import Embedder
from memhorizon.backends.models.endpoint.client import Client
from memhorizon.backends.models.endpoint.gateway.batch import Batch, BatchResult, Receipt
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.limits.spend_cap import Payer
from memhorizon.backends.models.endpoint.reader import EndpointReader
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.files import load_tokenizer
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.episode import Event, Note
from memhorizon.core.errors import ServiceError, first_line
from memhorizon.core.meter import Meter
from memhorizon.core.reader import Completion, Reader
from memhorizon.core.run.job import Job
from memhorizon.core.run.versions import digest
from memhorizon.core.store import Query, Store
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.suite.registry import is_built_in
from memhorizon.proxy.costs import Costs
from memhorizon.proxy.errors import ProxyError
from memhorizon.tasks.runner.exclusive_stores import may_collide
from memhorizon.tasks.runner.memory_log import MemoryLog
from memhorizon.tasks.runner.metered_stores import MeteredStores
from memhorizon.tasks.runner.services import MeteredServices

T = TypeVar("T")
CLOSING_SECONDS = 10


@dataclass(frozen=True)
class Caller:
    """A request's model and key, which the stores use unless the system has a memory model."""

    model: str
    key: str = field(repr=False)


class SharedResources:
    """Loaded once, when the proxy starts. A store runs only while its thread holds `lock`."""

    def __init__(self, job: Job, idle_seconds: float) -> None:
        self.budget = job.budget
        self.system = system = job.system
        self.context = system.context.build()
        self.window = self.context.in_view(job.budget.window)
        self.idle_seconds = idle_seconds
        self.tokenizer = load_tokenizer(job.files)
        self.costs = Costs(job.budget)
        self.lock = RLock()
        self.started = time.time()
        self.stopping = False
        # What the stores asked their models depends on all of this, so a recording serves no other.
        parts: list[Any] = [*system.stores, *filter(None, [system.memory_model])]
        self.system_key = digest(
            [(part.name, part.key_options) for part in parts], job.budget.label, job.files.location
        )
        self._one_at_a_time: Lock | None = None
        disable_progress_bar()
        self.embedder = Embedder(job.embedding_files)
        self.embedder.load()
        spec = job.models[-1]
        self._model: Reader | Endpoint = (
            ModelCache().load({spec: job.memory_files or job.files})[spec]
            if isinstance(spec, ModelSpec)
            else spec
        )

    def count(self, text: str) -> int:
        with self.lock:
            return len(self.tokenizer.encode(text))

    def check_running(self) -> None:
        if self.stopping:
            raise ServiceError("the proxy is stopping")

    def failure(self, error: Exception) -> ProxyError:
        """Counts a store's error, and returns it as the client is to get it."""
        if isinstance(error, ProxyError):
            return error
        self.costs.add(memory_failures=1)
        status = 502 if isinstance(error, ServiceError) else 500
        return ProxyError(status, "memory_failed", f"{self.system.name} failed: {first_line(error)}")

    def memory_model(self, caller: Caller, stack: ExitStack) -> Reader:
        if not isinstance(self._model, Endpoint):
            return self._model
        if self.system.memory_model:
            return _MemoryEndpoint(self, self._model, None, stack)
        return _MemoryEndpoint(self, replace(self._model, name=caller.model), caller.key, stack)

    def isolate_plug_ins(self) -> bool:
        """From now on opens one set of stores at a time, if a plug-in may keep state at a fixed place."""
        if all(is_built_in(part.cls) or part.cls.self_contained for part in self.system.stores):
            return False
        stores = OpenStores(self, Caller("upstream", ""))
        if any(may_collide(store, services) for services, store in stores.by_services.items()):
            self._one_at_a_time = Lock()
        stores.close()
        return self._one_at_a_time is not None

    @contextmanager
    def using_stores(self, close: Callable[[], None]) -> Iterator[None]:
        """Surrounds a request's use of its stores, and calls `close` afterwards if they may not stay open."""
        with ExitStack() as stack:
            if self._one_at_a_time:
                stack.enter_context(self._one_at_a_time)
                stack.callback(close)
            yield


@dataclass(eq=False, kw_only=True)
class ProxyServices(MeteredServices):
    costs: Costs
    number: int  # the store's place in the system

    def charge(self, tokens: int) -> None:
        super().charge(tokens)
        self.costs.add(memory_model_tokens=max(0, tokens))

    def log(self, action: str, text: str, reason: str = "") -> None:
        """Drops the decision, which quotes the conversation."""

    def set_model(self, model: Reader) -> None:
        self._model = model


class OpenStores:
    """The stores of one conversation or user."""

    def __init__(
        self, shared: SharedResources, caller: Caller, services: Callable[..., ProxyServices] = ProxyServices
    ) -> None:
        self._shared, self._caller, self._stream_tokens = shared, caller, 0
        meter = shared.costs.meter
        shared.costs.add(memory_model_tokens=0)  # reported even if no store uses a model
        with shared.lock, ExitStack() as stack:
            self._clients = stack.enter_context(ExitStack())  # of the memory model
            lent = (
                shared.tokenizer,
                shared.memory_model(caller, self._clients),
                shared.embedder,
                shared.budget,
                meter,
            )
            self.by_services: dict[Any, Store] = {
                services(
                    f"{part.name} {number}", *lent, MemoryLog(), costs=shared.costs, number=number
                ): part.build()
                for number, part in enumerate(shared.system.stores)
            }
            self.metered = MeteredStores(
                self.by_services, shared.tokenizer, shared.budget, meter, sizes_each_read=False
            )
            stack.enter_context(self.metered.opened())
            self.reads_change_state = any(map(_reads_change_state, self.by_services.values()))
            self._stack = stack.pop_all()

    def set_caller(self, caller: Caller) -> None:
        if caller != self._caller and not self._shared.system.memory_model:
            self._clients.close()
            self._caller, model = caller, self._shared.memory_model(caller, self._clients)
            for services in self.by_services:
                services.set_model(model)

    def write(self, event: Event, *, is_new: bool = True) -> None:
        if is_new:
            tokens = self._shared.count(f"{event.role}: {event.text}\n")
            self._stream_tokens += tokens
            self._shared.costs.meter.stream_tokens += tokens
        self.metered.write(event)

    def read(self, query: Query) -> list[Note]:
        notes, _ = self.metered.read(query, probe=False)
        self._shared.costs.meter.read_seconds.clear()  # it would grow for as long as the proxy runs
        return notes

    def close(self) -> None:
        with self._shared.lock:
            try:
                with self._stack:
                    self.metered.measure_sizes()
            except Exception:
                self._shared.costs.add(memory_failures=1)
            if self._stream_tokens:
                self.metered.finish(self._stream_tokens)


def _reads_change_state(store: Store) -> bool:
    """A store says that they do not by being its own `fork`."""
    return type(store).fork is Store.fork or store.fork() is not store or store.shares_state()


class StoreThread:
    """The thread of one set of stores, since a store may be tied to one."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "stores")
        self._latest: Future[Any] | None = None

    @property
    def busy(self) -> bool:
        return self._latest is not None and not self._latest.done()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        self._latest = future = self._executor.submit(task)
        return future

    def run(self, task: Callable[[], T]) -> asyncio.Future[T]:
        """The task runs to its end even if the client leaves."""
        return asyncio.shield(asyncio.wrap_future(self.submit(task)))

    def close(self, last_task: Callable[[], None]) -> Future[None]:
        closed = self.submit(last_task)
        self._executor.shutdown(wait=False)
        return closed


class _MemoryEndpoint(EndpointReader):
    """Releases the shared lock during a request, and adds the request to the proxy's costs."""

    def __init__(self, shared: SharedResources, spec: Endpoint, key: str | None, stack: ExitStack) -> None:
        self._meter = Meter()
        self._shared = shared
        # The upstream's temperature is no option of the proxy, so its refusal could not be mended.
        client = Client(spec, key=key, any_temperature=not shared.system.memory_model)
        stack.callback(client.close)

        def send(batch: Batch) -> BatchResult:
            return BatchResult([Receipt(*client.send(request, Payer())) for request in batch.requests])

        super().__init__(MeteredEndpoint(spec, self._meter, send), shared.tokenizer)

    def send(self, requests: Sequence[Request]) -> list[Reply]:
        self._shared.check_running()
        with ExitStack() as stack:
            with suppress(RuntimeError):  # a store's own thread does not hold the lock
                self._shared.lock.release()
                stack.callback(self._shared.lock.acquire)
            return self.endpoint.send(requests)

    def _ask(self, request: Request) -> Completion:
        try:
            return super()._ask(request)
        finally:
            self._move_costs()

    def _move_costs(self) -> None:
        meter, costs = self._meter, self._shared.costs
        meter.request_seconds, meter.request_loads = [], []
        for name in ("requests", "input_tokens", "cached_input_tokens", "output_tokens"):
            if (count := getattr(meter, name)) is not None:
                costs.add(**{f"memory_{name}": count})
                setattr(meter, name, 0)
        for counts in (meter.tallies, meter.faults):
            while counts:
                costs.meter.tally(*counts.popitem(), fault=counts is meter.faults)
