"""Records in the journal what models return to a user's stores, and answers a replay from it."""

import hashlib
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from pydantic import TypeAdapter
from safetensors.torch import load, save

from memhorizon.backends.journal.journal import Journal
from memhorizon.core.reader import Completion, Messages
from memhorizon.proxy.resources import ProxyServices

if TYPE_CHECKING:
    from memhorizon.backends.models.embedder import Side

_COMPLETION = TypeAdapter(Completion)


class Recorder:
    """Serves one opening of a user's stores."""

    def __init__(self, journal: Journal) -> None:
        self.step: int | None = None  # that is being applied; nothing is recorded outside one
        self.is_replay = False  # whether that step's costs have been counted before
        self._journal = journal
        self._lock = threading.Lock()  # a store may ask from several threads
        self._unplayed: dict[tuple[int | None, int], list[tuple[str, str]]] = defaultdict(list)
        for step, store, request, reply in journal.replies():
            self._unplayed[step, store].append((request, reply))
        self.steps_with_replies = {step for step, _ in self._unplayed}

    def reply(self, store: int, messages: Messages, ask: Callable[[], Completion]) -> Completion:
        """Returns the step's reply to this request, or else its next, since a prompt may hold a random id."""
        request = _hash(messages).hex()
        with self._lock:
            if unplayed := self._unplayed.get((self.step, store)):
                index = next((at for at, (key, _) in enumerate(unplayed) if key == request), 0)
                return _COMPLETION.validate_json(unplayed.pop(index)[1])
        reply = ask()
        if self.step is not None:
            with self._lock:
                self._journal.add_reply(self.step, store, request, _COMPLETION.dump_json(reply).decode())
        return reply

    def rows(
        self, kind: object, items: Sequence[Any], compute: Callable[[Sequence[Any]], torch.Tensor]
    ) -> torch.Tensor:
        """Returns a row for each item. They are recorded one by one, since a replay has other batches."""
        if self.step is None or not items:
            return compute(items)
        keys = [_hash((kind, item)) for item in items]
        with self._lock:
            rows = {key: load(found)["row"] for key in keys if (found := self._journal.tensor(key))}
        if missing := {key: item for key, item in zip(keys, items, strict=True) if key not in rows}:
            computed = compute(list(missing.values()))
            with self._lock:
                for key, row in zip(missing, computed, strict=True):
                    rows[key] = row
                    self._journal.add_tensor(key, self.step, save({"row": row.clone()}))
        return torch.stack([rows[key] for key in keys])


@dataclass(eq=False, kw_only=True)
class RecordedServices(ProxyServices):
    recorder: Recorder
    scratch: Path

    @property
    def folder(self) -> Path:
        """It is inside the memory folder, so that no file of an erased user outlasts a kill elsewhere."""
        self._folder = self._folder or Path(tempfile.mkdtemp(dir=self.scratch))
        return self._folder

    def encode_pairs(self, model: str, pairs: Sequence[tuple[str, str]]) -> torch.Tensor:
        encode = super().encode_pairs
        return self.recorder.rows((model, "states"), pairs, lambda some: encode(model, some))

    def score_pairs(self, model: str, pairs: Sequence[tuple[str, str]]) -> torch.Tensor:
        score = super().score_pairs
        return self.recorder.rows((model, "scores"), pairs, lambda some: score(model, some))

    def tally(self, name: str, amount: int = 1, *, fault: bool = False) -> None:
        if not self.recorder.is_replay:
            super().tally(name, amount, fault=fault)

    def _embed(self, model: str, texts: Sequence[str], side: "Side") -> torch.Tensor:
        embed = super()._embed
        return self.recorder.rows((model, side), texts, lambda some: embed(model, some, side))

    def _ask(self, messages: Messages, send: Callable[[], Completion]) -> Completion:
        ask = super()._ask
        return self.recorder.reply(self.number, messages, lambda: ask(messages, send))


def _hash(request: object) -> bytes:
    return hashlib.sha256(ascii(request).encode()).digest()[:16]
