"""Keeps the memories of the active users open, and closes the others."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from memhorizon.backends.journal.folder import MemoryFolder, UserFile
from memhorizon.backends.journal.journal import erase
from memhorizon.proxy.errors import ProxyError
from memhorizon.proxy.lasting.edit_log import EditLog
from memhorizon.proxy.lasting.user import UserMemory
from memhorizon.proxy.resources import CLOSING_SECONDS, SharedResources, StoreThread

T = TypeVar("T")
_SWEEP_SECONDS = 30


class _OpenUser:
    """A user's memory with its thread. The memory is opened by the first task, and again after an error."""

    def __init__(
        self,
        shared: SharedResources,
        file: UserFile,
        scratch: Path,
        edits: EditLog,
        after: Future[None] | None,
    ) -> None:
        """It waits until an earlier opening has closed, which `after` shows."""
        self.thread = StoreThread()
        self.last_used = time.monotonic()
        self._shared, self._file, self._scratch, self._edits = shared, file, scratch, edits
        self._memory: UserMemory | None = None
        if after:
            self.thread.submit(lambda: wait([after]))

    def run(self, task: Callable[[UserMemory], T], *, create: bool) -> T:
        if not (self._memory or create or self._file.path.exists()):
            raise ProxyError(404, "unknown_user", "nothing is held for that user")
        memory = None
        try:
            memory = self._memory = self._memory or UserMemory(
                self._shared, self._file, self._scratch, self._edits
            )
            return task(memory)
        except Exception as error:
            if isinstance(error, ProxyError) and error.status in (404, 409):  # nothing has changed
                raise
            self.close()
            raise self._shared.failure(error) from None
        finally:
            if memory and not memory.journal.messages:  # the only turn was refused, as for a mistyped key
                self.erase()

    def end_if_idle(self) -> None:
        """Has the stores do the work of a conversation's end now, when no request waits for it."""
        if self._memory:
            with suppress(ProxyError):  # it is counted, and the user's next request tries again
                self.run(_finish_idle_conversation, create=False)

    def erase(self) -> None:
        self.close()
        self._edits.clear()
        erase(self._file)

    def close(self) -> None:
        memory, self._memory = self._memory, None
        if memory:
            memory.close()


def _finish_idle_conversation(memory: UserMemory) -> None:
    if memory.end_if_idle():
        memory.stores.catch_up(memory.caller())
        memory.journal.commit()


class UserIndex:
    """An LRU cache, which only the event loop uses. It passes its capacity only while more users are busy."""

    def __init__(self, shared: SharedResources, folder: MemoryFolder, capacity: int) -> None:
        self.folder = folder
        self._shared, self._capacity = shared, capacity
        self._open: dict[UserFile, _OpenUser] = {}  # the least recently used comes first
        self._closing: dict[UserFile, Future[None]] = {}
        self._edits = WeakValueDictionary[UserFile, EditLog]()

    async def run(self, file: UserFile, task: Callable[[UserMemory], T], *, create: bool = False) -> T:
        user = self._get(file)
        return await self._on_thread(user, lambda: user.run(task, create=create))

    async def erase(self, file: UserFile) -> None:
        user = self._get(file)
        await self._on_thread(user, user.erase)

    async def sweep(self) -> None:
        """Ends and closes idle conversations, until it is cancelled."""
        idle = self._shared.idle_seconds
        while True:
            await asyncio.sleep(min(_SWEEP_SECONDS, idle / 2))
            for file, user in list(self._open.items()):
                if not user.thread.busy and time.monotonic() - user.last_used > idle:
                    user.thread.submit(user.end_if_idle)
                    self._close(file)

    def close(self) -> None:
        for file in list(self._open):
            self._close(file)
        wait(self._closing.values(), CLOSING_SECONDS)

    @staticmethod
    async def _on_thread(user: _OpenUser, task: Callable[[], T]) -> T:
        try:
            return await user.thread.run(task)
        finally:
            user.last_used = time.monotonic()

    def _get(self, file: UserFile) -> _OpenUser:
        if (user := self._open.pop(file, None)) is None:
            idle = [each for each, other in self._open.items() if not other.thread.busy]
            for each in idle[: max(0, len(self._open) + 1 - self._capacity)]:
                self._close(each)
                self._shared.costs.add(evictions=1)
            edits = self._edits.setdefault(file, EditLog())
            user = _OpenUser(self._shared, file, self.folder.scratch, edits, self._closing.get(file))
            self._shared.costs.add(users_opened=1)
        self._open[file] = user
        return user

    def _close(self, file: UserFile) -> None:
        user = self._open.pop(file)
        self._closing = {each: future for each, future in self._closing.items() if not future.done()}
        self._closing[file] = user.thread.close(user.close)
