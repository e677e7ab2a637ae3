"""A JSON object whose fields are taken under any of their spellings, so that what is left can be counted."""

from collections.abc import Mapping
from typing import Any

from memhorizon.core.errors import require
from memhorizon.tasks.datasets.io.fields import clean_name, fold, is_empty


class LooseObject:
    """Names are given as `fold` returns them, the preferred first. An empty value is as good as none."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields: dict[str, tuple[str, Any]] = {}
        self.names = {fold(key) for key in fields}  # of all fields, also the empty and the taken
        for key, value in fields.items():
            if not is_empty(value):
                other, same = self._fields.setdefault(fold(key), (key, value))
                require(same is value or same == value, f'"{other}" and "{key}" differ; remove one')

    def get(self, *names: str) -> Any:
        return next((self._fields[name][1] for name in names if name in self._fields), None)

    def take(self, *names: str) -> Any:
        """Returns the first of these fields, and removes it along with any that repeats its value."""
        value = self.get(*names)
        for name in names:
            if name in self._fields and self._fields[name][1] == value:
                del self._fields[name]
        return value

    def take_text(self, *names: str) -> str | None:
        """Like `take`, but leaves a value that is not text or a whole number."""
        if type(self.get(*names)) not in (str, int):
            return None
        return clean_name(str(self.take(*names))) or None

    def absorb(self, other: "LooseObject") -> None:
        """Adds another object's fields, where this one has none of that name."""
        self._fields = other._fields | self._fields
        self.names |= other.names

    def inside(self, inner: Mapping[str, Any]) -> "LooseObject":
        """Returns the object that this one wraps, with this one's other fields too.

        Where the two differ, this one's is kept under another name, so that it is counted as unread.
        """
        merged = LooseObject(inner)
        for name, (key, value) in self._fields.items():
            if name not in ("type", "id") and merged.get(name) not in (None, value):
                merged.absorb(LooseObject({f"outer.{key}": value}))
        merged.absorb(self)
        return merged

    @property
    def rest(self) -> dict[str, Any]:
        return dict(self._fields.values())
