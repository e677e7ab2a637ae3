"""A local reader for one history, whose requests join those of other histories."""

import time
from array import array
from collections.abc import Hashable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Self

from safetensors.torch import save
from torch import Tensor

from memhorizon.backends.engine.batch.sequential import SubmittingEngine, execute_sequentially
from memhorizon.backends.engine.decoding.text import GreedyDecoder
from memhorizon.backends.engine.sequential import TransformersEngine
from memhorizon.backends.engine.streaming import StreamingEngine
from memhorizon.backends.models.batching.lockstep import Lockstep, Requests
from memhorizon.backends.models.local import LocalReader
from memhorizon.backends.models.lora import apply_lora
from memhorizon.core.engine import Tokenizer, Tokens
from memhorizon.core.reader import Completion


@dataclass(eq=False, kw_only=True)
class BatchedReader(LocalReader):
    base: LocalReader
    lockstep: Lockstep
    completions: dict[Hashable, Completion]  # of all these histories, so that an equal call is made once
    times_calls: bool  # whether a store's calls run alone, so that their latency is known
    adapter_key: bytes = b""

    @classmethod
    def of(
        cls,
        base: LocalReader,
        lockstep: Lockstep,
        completions: dict[Hashable, Completion],
        *,
        times_calls: bool,
    ) -> Self:
        engine = base.engine
        if isinstance(engine, StreamingEngine):
            engine = engine.submitting_to(partial(lockstep.submit, base, engine.execute))
        elif isinstance(engine, TransformersEngine):
            engine = SubmittingEngine(
                engine, partial(lockstep.submit, base, partial(execute_sequentially, engine))
            )
        shared = engine, base.tokenizer.memoized, base.device, base.weight_bytes
        return cls(*shared, base=base, lockstep=lockstep, completions=completions, times_calls=times_calls)

    @property
    def tokenizer_for_stores(self) -> Tokenizer:
        return self.base.tokenizer  # or a store would be faster for what another had counted

    @property
    def bytes_per_key(self) -> int:
        return self.base.bytes_per_key

    def adapted(self, adapter: Mapping[str, Tensor]) -> Self:
        content = save({name: tensor.detach().cpu().clone().contiguous() for name, tensor in adapter.items()})
        return replace(super().adapted(adapter), adapter_key=sha256(content).digest())

    def _decode(self, tokens: Tokens, decoder: GreedyDecoder) -> Completion:
        key = self.base, self.adapter_key, sha256(array("q", tokens)).digest(), decoder.limit, decoder.grammar
        known = self.completions.get(key)
        if known and (known.seconds is not None or not self.times_calls):
            return known
        start = time.perf_counter()
        with self.lockstep.alone() if self.times_calls else nullcontext():
            completion = self._decode_in_batch(tokens, decoder)
        if self.times_calls:
            completion = replace(completion, seconds=time.perf_counter() - start)
        self.completions[key] = completion
        return completion

    def _decode_in_batch(self, tokens: Tokens, decoder: GreedyDecoder) -> Completion:
        if not isinstance(engine := self.base.engine, StreamingEngine):
            return super()._decode(tokens, decoder)

        def execute(requests: Requests) -> None:
            with apply_lora(self.adapter, engine.model):
                engine.execute(requests)

        submit = partial(self.lockstep.submit, (self.base, self.adapter_key), execute)
        engine.submitting_to(submit).generate(tokens, decoder, decoder.limit)
        return decoder.completion()
