"""Pickles work so that a class from the user's script is defined once in a job process.

cloudpickle would define it again with each job, and so reset its globals under the jobs that are running.
"""

import functools
import io
import pickle
from collections.abc import Iterable
from typing import Any

import cloudpickle


class WorkPickler:
    def __init__(self, classes: Iterable[type[Any]]) -> None:
        own = list(dict.fromkeys(cls for cls in classes if cls.__module__ == "__main__"))
        self._numbers = {id(cls): number for number, cls in enumerate(own)}
        self._definitions: bytes = cloudpickle.dumps(own)

    def dumps(self, work: object) -> bytes:
        numbers = self._numbers

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: object) -> int | None:
                return numbers.get(id(value))

        file = io.BytesIO()
        pickle.dump(self._definitions, file)
        (Pickler if numbers else cloudpickle.Pickler)(file).dump(work)
        return file.getvalue()


def load_work(payload: bytes) -> Any:
    file = io.BytesIO(payload)
    classes = _define(pickle.load(file))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return classes[number]

    return Unpickler(file).load()


_define = functools.lru_cache(maxsize=16)(pickle.loads)
