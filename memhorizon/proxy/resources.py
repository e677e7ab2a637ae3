"""What all conversations share: the tokenizer, the embedder, a local memory model and the costs."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from threading import RLock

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
from memhorizon.core.errors import ServiceError
from memhorizon.core.meter import Meter
from memhorizon.core.reader import Completion, Reader
from memhorizon.core.run.job import Job
from memhorizon.core.store import Store
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.model import ModelSpec
from memhorizon.proxy.costs import Costs
from memhorizon.tasks.runner.memory_log import MemoryLog
from memhorizon.tasks.runner.services import MeteredServices


class SharedResources:
    """Loaded once, when the proxy starts. A conversation holds `lock` while it uses them."""

    def __init__(self, job: Job) -> None:
        self.budget = job.budget
        self.system = job.system
        self.context = job.system.context.build()
        self.tokenizer = load_tokenizer(job.files)
        self.costs = Costs(job.budget)
        self.lock = RLock()
        self.stopping = False
        disable_progress_bar()
        self._embedder = Embedder(job.embedding_files)
        self._embedder.load()
        spec = job.models[-1]
        self._model: Reader | Endpoint = (
            ModelCache().load({spec: job.memory_files or job.files})[spec]
            if isinstance(spec, ModelSpec)
            else spec
        )

    def check_running(self) -> None:
        if self.stopping:
            raise ServiceError("the proxy is stopping")

    def build_stores(self, model_name: str, key: str, stack: ExitStack) -> dict[MeteredServices, Store]:
        """Returns new stores. Without a memory model, they use the request's model and key."""
        model = self._model
        if isinstance(model, Endpoint) and self.system.memory_model:
            model = _MemoryEndpoint(self, model, None, stack)
        elif isinstance(model, Endpoint):
            model = _MemoryEndpoint(self, replace(model, name=model_name), key, stack)
        shared = self.tokenizer, model, self._embedder, self.budget, self.costs.meter, MemoryLog()
        self.costs.add(memory_model_tokens=0)  # reported even if no store uses a model
        stores = self.system.stores
        return {_ProxyServices(store.name, *shared, costs=self.costs): store.build() for store in stores}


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


@dataclass(eq=False, kw_only=True)
class _ProxyServices(MeteredServices):
    costs: Costs

    def charge(self, tokens: int) -> None:
        super().charge(tokens)
        self.costs.add(memory_model_tokens=max(0, tokens))

    def log(self, action: str, text: str, reason: str = "") -> None:
        """Drops the decision, which quotes the conversation: the proxy records no message text."""
