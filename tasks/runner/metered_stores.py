"""Meters a system's stores: their bytes, model tokens and time. Every call to them passes through here."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import islice, zip_longest

from memhorizon.backends.footprint import payload_bytes
from memhorizon.core.budget import Budget
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Event, Note
from memhorizon.core.meter import Meter
from memhorizon.core.process.turns import Turn
from memhorizon.core.store import Query, Store
from memhorizon.tasks.runner.exclusive_stores import NOT_OVERLAPPED, lock_classes, may_collide
from memhorizon.tasks.runner.replay import ReplayableStore
from memhorizon.tasks.runner.services import MeteredServices, format_note

OVERLONG = "reads that returned more than max_tokens"
NO_USER = "questions that name none of the history's users, and so get nobody's notes (give them a user)"
HIDDEN = "probes at which it held more than it declared"
_FIRST_MEASURED_AT = 16  # events; the size is measured again each time that their number doubles
_STOCK_REPLY_BYTES = 256  # a stock reply, such as "nothing found", is no memory


class CutNote(Note):
    """The start of a note. Its sources prove nothing, since the evidence may be in the part that was cut."""


def cited_ids(notes: Sequence[Note]) -> frozenset[str]:
    return frozenset(source for note in notes if not isinstance(note, CutNote) for source in note.sources)


def store_bytes(store: Store, services: MeteredServices) -> int:
    """Measures the bytes that a store holds, in memory and on disk. Its own figure can only add to them."""
    return payload_bytes(store) + services.file_bytes() + max(0, store.size())


def _hidden_bytes(notes: Sequence[Note], measured: int) -> int:
    """Returns the size of notes that `measured` bytes cannot have held, even compressed, or else 0."""
    text = "\n".join(dict.fromkeys(note.text for note in notes)).encode(errors="replace")
    # Half of zlib's size leaves room for a better compressor.
    too_large = len(text) > max(measured, _STOCK_REPLY_BYTES) and len(zlib.compress(text)) // 2 > measured
    return len(text) if too_large else 0


def _read_timed(
    each: ReplayableStore, query: Query, room: int, *, probe: bool, open_fork: Store | None
) -> tuple[list[Note], float]:
    """Returns a store's notes, and the seconds of the read alone, without any copy or replay."""
    each.restore()
    with each.probed() if probe and open_fork is None else nullcontext(open_fork) as fork:
        start = each.services.clock.now()
        notes = each.call("read", query, room) if fork is None else fork.read(query, room)
        return [note for note in notes if note.text.strip()], each.services.clock.now() - start


class MeteredStores:
    """The stores of one history. To undo a probe, it needs `builders`, which make each store anew."""

    def __init__(
        self,
        stores: dict[MeteredServices, Store],
        tokenizer: Tokenizer,
        budget: Budget,
        meter: Meter,
        builders: Sequence[Callable[[], Store]] = (),
        *,
        sizes_each_read: bool = True,
    ) -> None:
        """Measuring takes time in proportion to the size, which a service cannot spend on each read."""
        self._sizes_each_read = sizes_each_read
        self._stores = [
            ReplayableStore(store, services, build)
            for (services, store), build in zip_longest(stores.items(), builders)
        ]
        self._users: set[str | None] = set()  # None too, if a user without a name has spoken
        self._speaker: str | None = None  # the user whom the assistant is answering
        self._tokenizer = tokenizer
        self._budget = budget
        self._meter = meter
        self._events = 0
        self._sizes = dict.fromkeys(stores, 0)
        self._offloaded = 0  # bytes of the context's own, which share the stores' limit
        self._revealed: dict[MeteredServices, list[Note]] = {}  # by each store, since the last check
        self._read_tokens = 0  # model tokens spent on reads; all others count as writing
        self._writes: list[float] = []  # the seconds of each write that is not yet in the meter
        self._deferred = 0.0  # seconds of the deferred work for those writes
        self._flushed = False
        self._forks: dict[ReplayableStore, Store] = {}  # while a probe is tried again
        meter.most_note_tokens = meter.most_note_tokens or 0
        meter.all_read_model_tokens = meter.all_read_model_tokens or 0

    @contextmanager
    def opened(self, turn: Turn | None = None) -> Iterator[None]:
        with ExitStack() as locks, ExitStack() as stack:
            lock_classes((each.store for each in self._stores), turn, locks)
            for each in self._stores:
                stack.callback(each.services.close)
                stack.callback(each.close)
                start = each.services.clock.now()
                each.open()
                self._meter.add_write_seconds(each.services.clock.now() - start)
            if turn and turn.server and any(may_collide(each.store, each.services) for each in self._stores):
                self._meter.tally(NOT_OVERLAPPED, 1, fault=False)
            else:
                locks.close()
            yield

    def write(self, event: Event) -> None:
        if self._flushed:
            self._check_revealed()  # while the sizes are still those at the time of the reads
            self._count_writes()
        event = self._with_speaker(event)
        if self._stores:
            self._writes.append(self._call_timed("write", event))
        self._events += 1
        if self._events >= _FIRST_MEASURED_AT and self._events.bit_count() == 1:
            self.measure_sizes()

    def end_conversation(self) -> None:
        self._speaker = None
        self._deferred += self._call_timed("end_conversation")

    def end_trial(self, last_step: Sequence[Event]) -> None:
        user = self._with_user(Query("", user=last_step[0].user)).user
        events = [replace(event, user=user) for event in last_step]
        if not self._forks:
            self._deferred += self._call_timed("end_trial", events)
        for each, fork in self._forks.items():
            start = each.services.clock.now()
            fork.end_trial(events)
            self._meter.add_write_seconds(each.services.clock.now() - start)
        self.measure_sizes()

    @contextmanager
    def forked(self) -> Iterator[None]:
        """Sends the reads and the ends of trials to one copy of each store, which is then dropped."""
        with ExitStack() as stack:
            self._forks = {each: stack.enter_context(each.probed()) for each in self._stores}
            stack.callback(self._forks.clear)
            yield

    def forget(self, event_id: str) -> None:
        self._deferred += self._call_timed("forget", event_id)

    def flush(self) -> None:
        """Flushes the stores, and measures them before and after, since a buffer counts too."""
        self._check_revealed()
        if self._sizes_each_read and not self._flushed:
            self.measure_sizes()
        self._deferred += self._call_timed("flush")
        self._flushed = True
        if self._sizes_each_read:
            self.measure_sizes()

    def charge_offloaded(self, size: int) -> None:
        self._offloaded = size
        self._charge_bytes()

    def read(self, query: Query, *, probe: bool) -> tuple[list[Note], float]:
        """Returns each store's notes in turn, cut to the budget, and the seconds that the stores took."""
        if not self._stores:
            return [], 0.0
        limit, spent, omitted = self._budget.read_tokens, self._model_tokens(), self._omitted()
        notes, seconds = self._read_each(query, probe=probe)
        fitting = notes if limit is None else self._cut(notes, limit)
        meter, tokens = self._meter, self._note_tokens(fitting)
        meter.read_seconds.append(seconds)
        meter.reads = (meter.reads or 0) + 1
        meter.reads_cut += fitting != notes or self._omitted() > omitted
        if fitting != notes:
            meter.tally(OVERLONG, 1, fault=False)
        meter.reads_with_notes += bool(fitting)
        meter.note_tokens += tokens
        meter.most_note_tokens = max(meter.most_note_tokens or 0, tokens)
        self._charge_read(spent)
        return fitting, seconds

    def repeat_read(self, query: Query) -> None:
        """Reads for the effect on the stores alone. The read was metered the first time."""
        self._read_each(query, probe=False)

    def contents(self) -> dict[str, list[Note] | None]:
        """Returns all that each store holds, or None for one that does not list it."""
        by_store: dict[str, list[Note] | None] = {}
        for each in self._stores:
            by_store[each.services.name] = notes = each.contents()
            self._revealed.setdefault(each.services, []).extend(notes or ())
        return by_store

    def rank(self, query: Query, count: int) -> list[str] | None:
        """Interleaves the stores' rankings, and cuts the result to `count`, whatever they return."""
        spent, query, found = self._model_tokens(), self._with_user(query), []
        for each in self._stores:
            with each.probed() as store:
                found.append(store.rank(query, count))
        self._charge_read(spent)
        if not (rankings := [ranking for ranking in found if ranking is not None]):
            return None
        merged = (name for row in zip_longest(*rankings) for name in row if name is not None)
        return list(dict.fromkeys(merged))[:count]

    def finish(self, stream_tokens: int) -> None:
        """Adds the cost of writing to the meter, once the stores are closed."""
        self._count_writes()
        written = self._model_tokens() - self._read_tokens
        self._meter.write_model_tokens += written
        self._meter.write_rate = max(self._meter.write_rate, written / max(1, stream_tokens))

    def _read_each(self, query: Query, *, probe: bool) -> tuple[list[Note], float]:
        limit, query, seconds = self._budget.read_tokens, self._with_user(query), 0.0
        notes: list[Note] = []
        for each in self._stores:
            room = max(0, (self._budget.window if limit is None else limit) - self._note_tokens(notes))
            before = each.services.model_tokens
            own, own_seconds = _read_timed(each, query, room, probe=probe, open_fork=self._forks.get(each))
            if each.services.model_tokens == before:  # what a model has just written was never held
                self._revealed.setdefault(each.services, []).extend(own)
            notes += own
            seconds += own_seconds
        return notes, seconds

    def _with_speaker(self, event: Event) -> Event:
        """Gives a reply without a user to the one whom it answers, since it may repeat what they said."""
        if event.user is not None or event.role == "user":
            self._speaker = event.user
            self._users.add(event.user)
        return replace(event, user=self._speaker) if event.role in ("assistant", "tool") else event

    def _with_user(self, query: Query) -> Query:
        """Gives a query without a user to the history's only one. Among several, it sees what is shared."""
        if query.user is not None or None in self._users:
            return query
        if len(self._users) > 1:
            self._meter.tally(NO_USER, 1, fault=True)
        return replace(query, user=next(iter(self._users))) if len(self._users) == 1 else query

    def _omitted(self) -> int:
        return sum(each.services.omitted for each in self._stores)

    def _charge_read(self, before: int) -> None:
        spent = self._model_tokens() - before
        self._read_tokens += spent
        self._meter.all_read_model_tokens = (self._meter.all_read_model_tokens or 0) + spent
        self._meter.read_model_tokens = max(self._meter.read_model_tokens, spent)

    def measure_sizes(self) -> None:
        for each in self._stores:
            if not each.awaits_replay:
                self._sizes[each.services] = store_bytes(self._forks.get(each, each.store), each.services)
        self._charge_bytes()

    def _charge_bytes(self, hidden: int = 0) -> None:
        held = sum(self._sizes.values()) + self._offloaded + hidden
        self._meter.external_bytes = max(self._meter.external_bytes, held)

    def _check_revealed(self) -> None:
        """Charges a store for at least the notes that it has revealed, wherever it kept them."""
        shown, self._revealed = self._revealed, {}
        if not self._sizes_each_read:
            return
        if hidden := sum(_hidden_bytes(notes, self._sizes[each]) for each, notes in shown.items()):
            self._meter.tally(HIDDEN, 1, fault=True)
            self._charge_bytes(hidden)

    def _model_tokens(self) -> int:
        return sum(each.services.model_tokens for each in self._stores)

    def _note_tokens(self, notes: Sequence[Note]) -> int:
        return sum(len(self._tokenizer.encode(format_note(note.text))) for note in notes)

    def _cut(self, notes: list[Note], room: int) -> list[Note]:
        """Returns the notes that fit, and as much as fits of the first that does not."""
        for index, note in enumerate(notes):
            if (cost := self._note_tokens([note])) > room:
                tokens = self._tokenizer.encode(note.text.strip())
                # A character of several tokens may be cut in two.
                texts = (self._tokenizer.decode(tokens[:n]).rstrip("\ufffd") for n in range(room, 0, -1))
                cuts = (CutNote(text, note.sources) for text in texts)
                fitting = (cut for cut in cuts if cut.text.strip() and self._note_tokens([cut]) <= room)
                return [*notes[:index], *islice(fitting, 1)]
            room -= cost
        return notes

    def _count_writes(self) -> None:
        """Meters each write with its share of the deferred work, or a lazy store would seem free."""
        self._meter.count_writes(own + self._deferred / len(self._writes) for own in self._writes)
        self._writes, self._deferred, self._flushed = [], 0.0, False

    def _call_timed(self, method: str, *arguments: object) -> float:
        """Makes the call on each store, and returns the seconds, which count as writing."""
        # A second flush has nothing to do, so it is not worth a replay.
        stores = [each for each in self._stores if not (method == "flush" and each.awaits_replay)]
        seconds = 0.0
        for each in stores:
            each.restore()
            start = each.services.clock.now()
            each.call(method, *arguments)
            seconds += each.services.clock.now() - start
        self._meter.add_write_seconds(seconds)
        return seconds
