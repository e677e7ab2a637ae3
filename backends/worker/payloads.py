"""Pickles work so that a class from the user's script is defined once in a job process.

cloudpickle would define it again with each job, and so reset its globals under the jobs that are running.
"""

import functools
import io
import pickle
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

import cloudpickle


class WorkPickler:
    def __init__(self, classes: Iterable[type[Any]]) -> None:
        own = [cls for cls in dict.fromkeys(classes) if cls.__module__ == "__main__" and _can_pickle(cls)]
        self._numbers = {id(cls): number for number, cls in enumerate(own)}
        self._definitions = uuid4().hex, cloudpickle.dumps(own)  # each run defines them anew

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
    definitions = pickle.load(file)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return _define(*definitions)[number]

    return Unpickler(file).load()


@functools.lru_cache(maxsize=16)
def _define(_run: str, definitions: bytes) -> Any:
    return pickle.loads(definitions)


def _can_pickle(cls: type[Any]) -> bool:
    """A class that cannot be pickled fails its own jobs later, and no others."""
    try:
        cloudpickle.dumps(cls)
    except (pickle.PicklingError, TypeError):
        return False
    return True
