"""Builds a user's stores by applying the journal's steps, and keeps them up to date with it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from memhorizon.backends.journal.journal import Journal, Step
from memhorizon.core.episode import Event, Note
from memhorizon.core.errors import ServiceError
from memhorizon.proxy.chat import query_of
from memhorizon.proxy.lasting.recording import RecordedServices, Recorder
from memhorizon.proxy.resources import Caller, OpenStores, SharedResources

_OPENING = -1  # the step to which a model call in a store's `open` belongs


class JournaledStores:
    """They are opened when they are first needed, and may be closed at any time."""

    def __init__(self, shared: SharedResources, journal: Journal, scratch: Path) -> None:
        self._shared, self._journal, self._scratch = shared, journal, scratch
        self._open: tuple[OpenStores, Recorder] | None = None
        self._applied = 0  # steps
        self._counted = len(journal.steps)  # those whose costs have been counted

    def catch_up(self, caller: Caller) -> None:
        with self._using(caller) as opened:
            self._apply_until(len(self._journal.steps), *opened)

    def read(self, number: int, question: Event, caller: Caller) -> list[Note]:
        """Applies every step, and returns the notes of the new read among them."""
        with self._using(caller) as (stores, recorder):
            self._apply_until(number, stores, recorder)
            with self._step(number, recorder):
                stores.metered.flush()
                if not stores.reads_change_state:
                    recorder.step = None  # no replay will repeat this read
                notes = stores.read(query_of(question))
            self._apply_until(len(self._journal.steps), stores, recorder, is_question=True)
        return notes

    def contents(self, caller: Caller) -> list[Note] | None:
        """Returns all that the stores hold, or None if none of them lists it."""
        with self._using(caller) as (stores, recorder):
            self._apply_until(len(self._journal.steps), stores, recorder)
            with self._shared.lock:
                listed = [notes for notes in stores.metered.contents().values() if notes is not None]
        return [note for notes in listed for note in notes] if listed else None

    def forget_from(self, step: int) -> None:
        """Drops all that was made from this step on, after it has changed."""
        self._journal.drop_results(step)
        if self._applied > step:
            self.close()

    def close(self) -> None:
        opened, self._open, self._applied = self._open, None, 0
        if opened:
            opened[0].close()

    @contextmanager
    def _using(self, caller: Caller) -> Iterator[tuple[OpenStores, Recorder]]:
        with self._shared.using_stores(self.close):
            if not self._open:
                recorder = Recorder(self._journal)
                recorder.step = _OPENING
                services = partial(RecordedServices, recorder=recorder, scratch=self._scratch)
                self._open = OpenStores(self._shared, caller, services), recorder
                recorder.step = None
            self._open[0].set_caller(caller)
            yield self._open

    @contextmanager
    def _step(self, number: int, recorder: Recorder) -> Iterator[None]:
        self._shared.check_running()
        recorder.step, recorder.is_replay = number, number < self._counted
        with self._shared.lock:  # for one step at a time, so that a long replay holds up nobody else
            yield
        recorder.step, recorder.is_replay = None, False
        self._applied, self._counted = number + 1, max(self._counted, number + 1)

    def _apply_until(
        self, end: int, stores: OpenStores, recorder: Recorder, *, is_question: bool = False
    ) -> None:
        for number in range(self._applied, end):
            with self._step(number, recorder):
                try:
                    self._apply(self._journal.steps[number], stores, recorder)
                except (ServiceError, OSError, sqlite3.Error):
                    raise
                except Exception:
                    if is_question:
                        raise
                    # The step is on disk, so failing for it would fail every later request too.
                    self._shared.costs.add(steps_skipped=1)

    def _apply(self, step: Step, stores: OpenStores, recorder: Recorder) -> None:
        message = None if step.message is None else self._journal.messages[step.message]
        if message is None:
            stores.metered.end_conversation()
        elif message.is_deleted:
            return
        elif step.kind == "write":
            stores.write(message.event, is_new=not recorder.is_replay)
        elif stores.reads_change_state:
            stores.metered.flush()
            stores.metered.repeat_read(query_of(message.event))
        elif recorder.step in recorder.steps_with_replies:  # the flush before a read asked the model
            stores.metered.flush()
