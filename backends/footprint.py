"""Measures the bytes of data that an object holds, by walking its references."""

import gc
import logging
from collections.abc import Sequence
from datetime import datetime
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from memhorizon.core.meter import Unmetered

_NUMBER_BYTES = 8
_ONE_WORD = 2 ** (8 * _NUMBER_BYTES)
_NOT_DATA = (Unmetered, type, ModuleType, BuiltinFunctionType, logging.Logger)


def payload_bytes(root: object) -> int:
    """Returns the bytes of data reachable from `root`: text as UTF-8, arrays at their size, 8 for a number.

    Python's own overhead is left out, so the figure is what the state would take in a compact store.
    """
    total = 0
    seen: dict[int, object] = {}  # holds the objects too, so that no id is used twice
    stack = [root]
    while stack:
        item = stack.pop()
        if type(item) is int and -_ONE_WORD < item < _ONE_WORD:  # most of an index
            total += _NUMBER_BYTES
        elif isinstance(item, int | float):
            bits = item.bit_length() if isinstance(item, int) else 0
            total += max(_NUMBER_BYTES, (bits + 7) // 8)
        elif item is not None and id(item) not in seen and not isinstance(item, _NOT_DATA):
            seen[id(item)] = item
            size, children = _size_and_children(item)
            total += size
            stack.extend(children)
    return total


def _size_and_children(item: Any) -> tuple[int, Sequence[object]]:
    if isinstance(item, str):
        return len(item.encode(errors="replace")), []
    if type(item) in (list, tuple):
        are_words = set(map(type, item)) == {int} and min(item) > -_ONE_WORD and max(item) < _ONE_WORD
        return (_NUMBER_BYTES * len(item), []) if are_words else (0, item)
    if isinstance(item, datetime):
        return _NUMBER_BYTES, []
    if isinstance(item, dict):
        return 0, [*item, *item.values()]
    if isinstance(item, FunctionType):
        return 0, list(item.__closure__ or ())
    if isinstance(size := getattr(item, "nbytes", None), int):  # arrays and tensors
        if getattr(item, "base", None) is not None:  # a view keeps its whole array alive
            return 0, [item.base]
        holds_objects = getattr(getattr(item, "dtype", None), "hasobject", False)
        return (0, [item.tolist()]) if holds_objects else (size, [])
    try:
        return memoryview(item).nbytes, []
    except TypeError:
        # The names of attributes are not data, so their dictionary is replaced by its values.
        attributes = getattr(item, "__dict__", {})
        return 0, [*attributes.values(), *(part for part in gc.get_referents(item) if part is not attributes)]
