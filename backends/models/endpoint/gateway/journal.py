"""A run's journal: a file of JSON lines, to which each charge and reply is appended as it happens.

| `kind` | Written | Fields |
|---|---|---|
| sent | Before a request goes out | `cap`, `max_cost`, `job`, `reserved`: the most that it can cost |
| ended | When it has ended | The same, `cost`, `overrun`, `seconds`, `load`, `server`, `concurrency` |
| reply | When its reply is final | `request`: a hash of the request; `reply`, `bill`, `pinned` |

For dry runs, the reply to a whole request also has its `request_kind`, its prompt's `tokens` and its
`limit`. `is_limit` says that the server was seen to gain nothing from more than its `concurrency`.

A reply that is `private` may quote text that must not be stored, so it stays out of the copy in MLflow.

A request that was sent and has not ended may have been billed, so it counts at what it reserved.
"""

import json
import os
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any

from memhorizon.backends.models.endpoint.gateway.batch import Receipt
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.usage import Bill
from memhorizon.core.tools import Call

Line = dict[str, Any]


def read_lines(file: Iterable[bytes]) -> Iterator[tuple[Line, int, int]]:
    """Yields each line with its offset and length. One that a kill or a full disk cut short is skipped."""
    offset = 0
    for text in file:
        with suppress(ValueError):
            if isinstance(line := json.loads(text), dict) and "kind" in line:
                yield line, offset, len(text)
        offset += len(text)


def without_private_replies(journal: bytes) -> bytes:
    """A line that was cut short goes too, since it may be the start of such a reply."""
    lines = read_lines(journal.splitlines(keepends=True))
    return b"".join(journal[start : start + size] for line, start, size in lines if not line.get("private"))


def charge_of(line: Line) -> float:
    """Returns what a line adds to the spend of its cap."""
    if line["kind"] == "reply":
        return 0.0
    return float(line["reserved"] if line["kind"] == "sent" else line["cost"] - line["reserved"])


def receipt_of(line: Line) -> Receipt:
    reply = line["reply"]
    calls, probabilities = tuple(Call(**call) for call in reply["calls"]), tuple(reply["probabilities"])
    bill = Bill(**{name: Counter(counts) for name, counts in line["bill"].items()})
    return Receipt(Reply(**reply | {"calls": calls, "probabilities": probabilities}), bill)


class Journal:
    """Only the place of each reply is held in memory. Without a path, the journal ends with the process."""

    def __init__(
        self, path: Path | None = None, earlier: Iterable[Path] = (), *, private: bool = False
    ) -> None:
        """The `earlier` journals are those of other runs, whose pinned replies this one may use."""
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self.charges: dict[tuple[str, str], float] = defaultdict(float)  # of earlier commands, by cap and job
        self.overruns: dict[str, float] = defaultdict(float)
        self.levels: dict[str, int] = {}  # the concurrency last found for each server
        self._file: IO[bytes] = path.open("a+b") if path else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._files: list[IO[bytes]] = [self._file]
        self._places: dict[str, tuple[IO[bytes], int, int]] = {}
        self._lock = threading.Lock()
        self._private = private
        for other in earlier:
            with suppress(FileNotFoundError):  # its run has just ended
                self._files.append(other.open("rb"))
        for file in reversed(self._files):
            self._load(file)
        self._ends_a_line = not self._file.tell()

    def _load(self, file: IO[bytes]) -> None:
        file.seek(0)
        for line, offset, length in read_lines(file):
            if line["kind"] == "reply":
                # The user may have raised the server's context since. A text is kept, as a store has used it.
                reply = line["reply"]
                is_own = file is self._file and (reply["text"] or not reply["needs_context"])
                if is_own or (line["pinned"] and not reply["needs_context"]):
                    self._places[line["request"]] = file, offset, length
            elif file is self._file:
                self.charges[line["cap"], line["job"]] += charge_of(line)
                self.overruns[line["cap"]] = max(self.overruns[line["cap"]], line.get("overrun", 0))
                self.levels |= {line["server"]: line["concurrency"]} if "server" in line else {}

    def close(self) -> None:
        with self._lock:
            for file in self._files:
                file.close()

    def append(self, kind: str, fields: Mapping[str, Any], *, sync: bool = False) -> tuple[int, int]:
        """Returns the line's offset and length. With `sync`, it outlasts a power cut too."""
        text = json.dumps({"kind": kind, "time": round(time.time(), 3), **fields}).encode() + b"\n"
        with self._lock:
            number = self._file.fileno()
            rest, self._ends_a_line = text if self._ends_a_line else b"\n" + text, False
            while rest:
                rest = rest[os.write(number, rest) :]
            end, self._ends_a_line = os.lseek(number, 0, os.SEEK_END), True
        if sync:
            os.fsync(number)
        return end - len(text), len(text)

    def put(self, request: str, receipt: Receipt, *, pinned: bool, **about: object) -> None:
        fields = {
            "request": request,
            "pinned": pinned,
            "private": self._private,
            "reply": asdict(receipt.reply),
            "bill": vars(receipt.bill),
        }
        self._places[request] = self._file, *self.append("reply", fields | about)

    def get(self, request: str) -> Receipt | None:
        if request not in self._places:
            return None
        file, offset, length = self._places[request]
        receipt = receipt_of(json.loads(os.pread(file.fileno(), length, offset)))
        return replace(receipt, from_other_run=file is not self._file)
