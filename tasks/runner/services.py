"""The tokenizer, embedder, model and folder that a store may use, each metered."""

import os
import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from memhorizon.core.budget import Budget
from memhorizon.core.engine import Tokenizer
from memhorizon.core.meter import Meter
from memhorizon.core.process import heartbeat
from memhorizon.core.reader import Completion, Messages, Reader
from memhorizon.core.reply_format import ReplyFormat
from memhorizon.core.run.home import SCRATCH_VARIABLE
from memhorizon.core.store import Services
from memhorizon.tasks.runner.memory_log import MemoryLog
from memhorizon.tasks.runner.overlap.store_clock import StoreClock
from memhorizon.tasks.runner.recording import Recording

if TYPE_CHECKING:
    from torch import Tensor

    from memhorizon.backends.models.embedder import Embedder, Encoded, Side

CUT_REPLIES = "replies of its model that were cut off"
OMITTED = "notes left out, since they did not fit read_tokens"
CUT_INPUTS = "texts of which the embedding model read only the start"
PAID_AGAIN = "tokens of its own model that replays paid for again, and that its costs omit (define fork)"
UNREADABLE = "texts in a script that the embedding model does not know (use a multilingual one)"


def format_note(text: str) -> str:
    """Formats a note as the reader sees it."""
    return text.strip() + "\n"


@dataclass(eq=False)
class MeteredServices(Services):
    """One store's services. Any model's tokens are counted with the reader's tokenizer, so costs compare."""

    name: str
    _tokenizer: Tokenizer
    _model: Reader
    _embedder: "Embedder"
    budget: Budget
    _meter: Meter
    _log: MemoryLog
    model_tokens: int = 0
    omitted: int = 0  # notes that reads left out
    clock: StoreClock = field(default_factory=StoreClock)
    _folder: Path | None = None
    _counted_tokens: int = 0  # the part of `model_tokens` that went through these services
    _recording: Recording | None = None
    _mode: Literal["history", "probe", "replay"] = "history"

    @property
    def folder(self) -> Path:
        parent = os.environ.get(SCRATCH_VARIABLE)
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="memhorizon-store-", dir=parent))
        return self._folder

    @property
    def declared_tokens(self) -> int:
        """The tokens that the store spent on a model of its own."""
        return self.model_tokens - self._counted_tokens

    @property
    def paid_again(self) -> int:
        """The tokens of stores' own models that this job's replays have spent."""
        return self._meter.faults.get(PAID_AGAIN, 0)

    def count(self, text: str) -> int:
        return len(self._tokenizer.encode(format_note(text)))

    def embed(self, model: str, texts: Sequence[str]) -> "Tensor":
        return self._embed(model, texts, None)

    def embed_queries(self, model: str, texts: Sequence[str]) -> "Tensor":
        return self._embed(model, texts, "query")

    def embed_documents(self, model: str, texts: Sequence[str]) -> "Tensor":
        return self._embed(model, texts, "document")

    def encode_pairs(self, model: str, pairs: Sequence[tuple[str, str]]) -> "Tensor":
        return self._encode((model, *pairs), lambda: self._embedder.encode_pairs(model, pairs))

    def score_pairs(self, model: str, pairs: Sequence[tuple[str, str]]) -> "Tensor":
        return self._encode((model, "scores", *pairs), lambda: self._embedder.score_pairs(model, pairs))

    def can_embed(self, model: str, text: str) -> bool:
        return self._embedder.can_read(model, text)

    def complete(self, prompt: str, max_tokens: int) -> str:
        return self._ask([{"content": prompt}], lambda: self._model.complete(prompt, max_tokens)).text

    def chat(self, messages: Messages, max_tokens: int, *, as_json: bool = False) -> str:
        return self.reply(messages, max_tokens, as_json=as_json).text

    def reply(self, messages: Messages, max_tokens: int, *, as_json: bool = False) -> Completion:
        return self._ask(messages, lambda: self._model.complete(messages, max_tokens, as_json=as_json))

    def fill(self, messages: Messages, max_tokens: int, pattern: str) -> Completion:
        return self._ask(messages, lambda: self._model.fill(messages, max_tokens, pattern))

    def respond(self, messages: Messages, max_tokens: int, form: ReplyFormat) -> Completion:
        return self._ask(form.prompt(messages), lambda: self._model.respond(messages, max_tokens, form))

    def adapt(self, adapter: Mapping[str, "Tensor"]) -> None:
        if self._mode != "replay":
            self._model = self._model.adapted(adapter)

    def charge(self, tokens: int) -> None:
        heartbeat.beat()
        if self._mode != "replay":
            self.model_tokens += max(0, tokens)
        elif tokens > 0:
            self._meter.tally(PAID_AGAIN, int(tokens), fault=True)

    def omit(self, count: int) -> None:
        if count > 0 and self._mode != "replay":
            self.omitted += count
            self.tally(OMITTED, count)

    def log(self, action: str, text: str, reason: str = "") -> None:
        heartbeat.beat()
        if self._mode != "replay":
            self._log.decision(self.name, action, text, reason)

    def tally(self, name: str, amount: int = 1, *, fault: bool = False) -> None:
        heartbeat.beat()
        if self._mode != "replay":
            self._meter.tally(name, int(amount), fault=fault)

    def start_recording(self) -> None:
        self._recording = Recording()

    @contextmanager
    def in_mode(self, mode: Literal["probe", "replay"]) -> Iterator[None]:
        """A probe's requests are not recorded. A replay's are answered from the recording, for free."""
        if self._recording and mode == "replay":
            self._recording.rewind()
        self._mode = mode
        try:
            yield
        finally:
            self._mode = "history"

    def files(self) -> list[Path]:
        return [file for file in self._folder.rglob("*") if file.is_file()] if self._folder else []

    def file_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.files())

    def close(self) -> None:
        """Removes the folder. A later one has another path, where files that were left open do no harm."""
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = None

    def _ask(self, messages: Messages, send: Callable[[], Completion]) -> Completion:
        if self._recording and self._mode == "replay":
            return self._recording.reply(messages)
        reply, encode = self.clock.time_call(send), self._tokenizer.encode
        prompt_tokens = sum(len(encode(message["content"])) for message in messages)
        written = reply.text + "".join(call.text for call in reply.calls)
        tokens = prompt_tokens + max(len(encode(written)), reply.tokens)
        self._counted_tokens += tokens
        self.charge(tokens)
        if reply.cut:
            self.tally(CUT_REPLIES)
        if self._recording and self._mode == "history":
            self._recording.add_reply(messages, reply)
        return reply

    def _embed(self, model: str, texts: Sequence[str], side: "Side") -> "Tensor":
        return self._encode((model, side, *texts), lambda: self._embedder.embed(model, texts, side))

    def _encode(self, request: Hashable, run: Callable[[], "Encoded"]) -> "Tensor":
        if self._recording and self._mode == "replay":
            return self._recording.tensor(request, lambda: run().outputs)
        encoded = run()
        self.clock.advance(encoded.saved_seconds)
        self._meter.embedded_tokens += encoded.tokens
        if encoded.cut:
            self.tally(CUT_INPUTS, encoded.cut)
        if encoded.unreadable:
            self.tally(UNREADABLE, encoded.unreadable, fault=True)
        if self._recording and self._mode == "history":
            self._recording.add_tensor(request, encoded.outputs)
        return encoded.outputs
