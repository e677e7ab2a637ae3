"""Holds the requests of a run's jobs until its driver collects them, and hands back the replies.

The driver asks through the scheduler, so it needs no address that workers can reach.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from uuid import uuid4

POLL_SECONDS = 5


class Mailbox:
    """A batch is offered until the driver confirms it, so a broken connection loses none."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._unconfirmed: dict[str, bytes] = {}
        self._unanswered: dict[str, Callable[[bytes], None]] = {}
        self._changed = asyncio.Event()

    def put(self, batch: bytes, on_result: Callable[[bytes], None]) -> None:
        """May be called from any thread."""
        self._loop.call_soon_threadsafe(self._add, uuid4().hex, batch, on_result)

    def _add(self, name: str, batch: bytes, on_result: Callable[[bytes], None]) -> None:
        self._unconfirmed[name], self._unanswered[name] = batch, on_result
        self._changed.set()

    async def exchange(
        self, confirmed: Sequence[str] = (), results: Mapping[str, bytes] | None = None
    ) -> dict[str, bytes]:
        """Delivers `results`, or else waits a while for batches and returns them by name."""
        if results is not None:
            for name in results.keys() & self._unanswered.keys():
                self._unanswered.pop(name)(results[name])
            return {}
        for name in confirmed:
            self._unconfirmed.pop(name, None)
        if not self._unconfirmed:
            self._changed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), POLL_SECONDS)
        return dict(self._unconfirmed)
