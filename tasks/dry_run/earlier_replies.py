"""Answers a dry run's requests with what the same endpoint replied to similar ones before.

That gives real lengths, reasoning, cached tokens and latencies, and stores get replies that they can parse.
"""

import random
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from memhorizon.backends.models.endpoint.gateway.batch import Batch, BatchResult, Receipt, cap_name
from memhorizon.backends.models.endpoint.gateway.journal import read_lines, receipt_of
from memhorizon.backends.models.endpoint.gateway.request_kind import kind_of, model_identity
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.endpoint.usage import Bill
from memhorizon.core.errors import ServiceError
from memhorizon.core.run.home import Home
from memhorizon.core.run.versions import digest
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.dry_run.stand_ins import OPEN_HISTORIES, assumed_reply

_RUNS = 10  # the newest, whose journals are read
_PILOT_SECONDS = 24 * 3600  # for which a pilot comes before every run
_KEPT = 500  # replies of a kind
_SIMILAR = 1.25  # the ratio of two prompts' lengths up to which they count as alike
_SIMILAR_LIMIT = 1.15
_MIN_CHOICES = 8  # the nearest replies, where fewer are alike
_FAR = 4  # a prompt that is longer than all earlier ones by this ratio has not been measured


class _Earlier(NamedTuple):
    tokens: int  # of its prompt, by our own count
    limit: float | None  # that a store set on the reply
    receipt: Receipt


@dataclass
class _Reservoir:
    """A uniform sample of the replies of one kind."""

    kept: list[_Earlier]
    seen: int = 0

    def add(self, earlier: _Earlier, rng: random.Random) -> None:
        self.seen += 1
        if len(self.kept) < _KEPT:
            self.kept.append(earlier)
        elif (place := rng.randrange(self.seen)) < _KEPT:
            self.kept[place] = earlier


class EarlierReplies:
    """Each kind of request is answered from the newest journal that has it, or else by assumption."""

    def __init__(self, journals: Iterable[Iterable[bytes]] = ()) -> None:
        self.counts: Counter[str] = Counter()  # of requests: measured, assumed, and far longer than measured
        self._by_kind: dict[tuple[str, ...], list[_Earlier]] = {}  # by each start of a RequestKind
        self.outage: str | None = None  # why the runs in MLflow could not be read
        self._levels: dict[str, tuple[bool, int]] = {}  # by server: whether it is the limit, and the level
        try:
            for journal in journals:
                with suppress(OSError, EOFError, zlib.error):  # a damaged one is passed over
                    self._read(journal)
        except ServiceError as error:
            self.outage = str(error)

    def _read(self, journal: Iterable[bytes]) -> None:
        rng, levels = random.Random(0), dict[str, tuple[bool, int]]()
        found: dict[tuple[str, ...], _Reservoir] = defaultdict(lambda: _Reservoir([]))
        for line, _, _ in read_lines(journal):
            if "server" in line:
                levels[line["server"]] = line.get("is_limit", False), line["concurrency"]
            elif "request_kind" in line and line["reply"]["seconds"] is not None:
                earlier = _Earlier(max(1, line["tokens"]), line.get("limit"), receipt_of(line))
                for depth in range(len(line["request_kind"])):
                    found[tuple(line["request_kind"][: depth + 1])].add(earlier, rng)
        self._by_kind = {kind: each.kept for kind, each in found.items()} | self._by_kind
        for server, level in levels.items():  # the newest limit that was found, or else the highest level
            known = self._levels.get(server, (False, 0))
            self._levels[server] = known if known[0] else max(known, level)

    def knows(self, endpoint: Endpoint) -> bool:
        return (model_identity(endpoint),) in self._by_kind

    def concurrency(self, endpoint: Endpoint) -> int | None:
        return self._levels.get(cap_name(endpoint), (False, None))[1]

    def has_found_limit(self, endpoint: Endpoint) -> bool:
        return self._levels.get(cap_name(endpoint), (False, None))[0]

    def send(self, batch: Batch) -> BatchResult:
        return BatchResult([self._answer(request, batch) for request in batch.requests], OPEN_HISTORIES)

    def _answer(self, request: Request, batch: Batch) -> Receipt:
        kind = kind_of(batch, request)
        if not (alike := self._with_limit(kind, request) or self._with_limit(kind[:2], request)):
            self.counts["assumed"] += 1
            receipt = assumed_reply(request, batch)
            if others := self._by_kind.get(kind[:1]):  # the latency at least is the server's
                timed = _pick(others, request).receipt.reply
                return replace(receipt, reply=replace(receipt.reply, seconds=timed.seconds, load=timed.load))
            return receipt
        earlier = _pick(alike, request)
        self.counts["measured"] += 1
        self.counts["far longer"] += request.tokens > _FAR * earlier.tokens
        counts = Counter(earlier.receipt.bill.counts)
        for name in ("input_tokens", "cached_input_tokens"):
            counts[name] = round(counts[name] * request.tokens / earlier.tokens)
        # The probabilities were those of other options.
        return Receipt(replace(earlier.receipt.reply, probabilities=()), Bill(counts))

    def _with_limit(self, kind: tuple[str, ...], request: Request) -> list[_Earlier]:
        """A model may fill its limit or ignore it, so a reply says nothing of another limit."""
        replies = self._by_kind.get(kind, [])
        if not (limit := request.max_tokens):
            return replies
        return [each for each in replies if 1 / _SIMILAR_LIMIT <= (each.limit or 0) / limit <= _SIMILAR_LIMIT]


def _pick(replies: list[_Earlier], request: Request) -> _Earlier:
    """Returns one of the replies to prompts of about this length. Equal requests get the same."""

    def distance(earlier: _Earlier) -> float:
        return max(earlier.tokens / max(1, request.tokens), request.tokens / earlier.tokens)

    near = [each for each in replies if distance(each) <= _SIMILAR]
    if len(near) < _MIN_CHOICES:
        near = sorted(replies, key=distance)[:_MIN_CHOICES]
    return near[int(digest(request.messages), 16) % len(near)]


def recent_journals(home: Home) -> Iterator[Iterable[bytes]]:
    """Yields the lines of the home's pilots and runs, the newest first. It changes nothing in MLflow."""
    pilots = sorted(home.journal.glob("pilot-*.jsonl"), key=lambda path: -path.stat().st_mtime)
    recent = [path for path in pilots if time.time() - path.stat().st_mtime < _PILOT_SECONDS]
    yield from map(_lines, recent)
    if home.results.is_file() or any(set(home.journal.glob("*.jsonl")) - set(pilots)):  # it has had a run
        # These are slow to import.
        from memhorizon.backends.tracking.connection import Connection, our_tags
        from memhorizon.backends.tracking.suite_run import SuiteRun

        mlflow = Connection(home)
        for run in mlflow.search(our_tags(kind="suite"))[:_RUNS]:
            yield SuiteRun(mlflow, run, resumed=True).journal_lines()
    yield from map(_lines, pilots[len(recent) :])


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from file
