"""Keeps two histories from overlapping in a plug-in's store that may keep its state at a fixed place."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack

from memhorizon.core.process.turns import Turn
from memhorizon.core.store import Store
from memhorizon.core.suite.registry import is_built_in
from memhorizon.tasks.runner.services import MeteredServices
from memhorizon.tasks.runner.store_files import names_other_places

NOT_OVERLAPPED = "histories that overlapped no other, since it may keep its state at a fixed path or port"
_LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()), threading.Semaphore)
_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)  # by class


def lock_classes(stores: Iterable[Store], turn: Turn | None, stack: ExitStack) -> None:
    """Waits until no other history has one of these plug-ins to itself. It precedes their `open`."""
    if turn is None or turn.server is None:
        return
    for name in sorted({_family(type(store)) for store in stores if not is_built_in(type(store))}):
        if not _locks[name].acquire(blocking=False):
            with turn.paused():
                _locks[name].acquire()
        stack.callback(_locks[name].release)


def may_collide(store: Store, services: MeteredServices) -> bool:
    """Returns whether an open store shows a sign of state outside itself and its folder."""
    cls = type(store)
    if is_built_in(cls):
        return False
    declares_outside_state = cls.size is not Store.size or cls.shares_state is not Store.shares_state
    holds_a_connection = cls.fork is Store.fork and store.fork() is store
    # Held across a request, a lock that all its instances share would stop the history that computes.
    shared = [
        *(value for base in cls.__mro__ for value in vars(base).values()),
        *getattr(cls.write, "__globals__", {}).values(),
    ]
    has_a_shared_lock = any(isinstance(value, _LOCK_TYPES) for value in shared)
    return (
        declares_outside_state
        or holds_a_connection
        or has_a_shared_lock
        or names_other_places(store, services)
    )


def _family(cls: type[Store]) -> str:
    """Returns the name of its first base that is a plug-in, since a subclass uses the same places."""
    return next(
        base for base in reversed(cls.__mro__) if issubclass(base, Store) and not is_built_in(base)
    ).__name__
