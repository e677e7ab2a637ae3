"""Reads a log's times as microseconds since 1970 in UTC, so that no format's spelling of them matters."""

import re
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import TypeAlias

from memhorizon.core.errors import InputError, error_context
from memhorizon.tasks.datasets.dates.file_dates import ORDERS, Survey, require_readings
from memhorizon.tasks.datasets.dates.readings import Readings, normalize
from memhorizon.tasks.datasets.history import Repairs

# A date with several readings waits for the rest of the file, with its place and its text.
Time: TypeAlias = int | tuple[str, str, Readings] | None

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?", re.ASCII)
# Seconds from 2001 to 2030, or ms, µs or ns. No such number is also a date like 2026030209.
_UNIX = re.compile(r"(1[0-8]\d{8})((?:\d{3}){0,3})(?:\.(\d+))?", re.ASCII)


class Times:
    """The two forms that machines write take a fast path. All others are read as in any data file."""

    def __init__(self, repairs: Repairs) -> None:
        self.survey = Survey()
        self._repairs = repairs
        self._zoned = self._naive = 0
        self._has_unix = False

    def read(self, place: str, value: object) -> Time:
        if value is None:
            return None
        if isinstance(value, date):
            return self._count(value if isinstance(value, datetime) else datetime.combine(value, time()))
        if isinstance(value, str | int | float | Decimal):
            if not (text := str(value).strip()):
                return None
            if _ISO.fullmatch(text):
                try:
                    return self._count(datetime.fromisoformat(text))
                except ValueError:
                    raise InputError(f"time: there is no such date as {text}") from None
            if self._has_unix and (match := _UNIX.fullmatch(text)):  # the first is for the survey
                self._zoned += 1
                return int(match[1] + f"{match[2]}{match[3] or ''}000000"[:6])
            self._has_unix |= bool(_UNIX.fullmatch(text))
        readings = require_readings("time", value)
        self.survey.note(text := normalize(value), readings)
        first, *others = set(readings.times.values())
        return (place, text, readings) if others else self._count(first)

    def settle(self, when: Time) -> int | None:
        """Returns a time by the convention that the whole file shows."""
        if not isinstance(when, tuple):
            return when
        place, text, readings = when
        with error_context(f"{place}: time"):
            convention = self.survey.choose(text, readings)
        if order := ORDERS.get(convention):
            self._repairs[f'dates with "{readings.style}" that have several readings, read {order}'] += 1
        return self._count(readings.times[convention])

    def count_mixed_zones(self) -> None:
        if self._zoned:
            self._repairs["times without a zone among times with one, taken to be in UTC"] += self._naive

    def _count(self, when: datetime) -> int:
        if when.year in (MINYEAR, MAXYEAR):  # a database's placeholder, which a zone could put out of range
            raise InputError(f"time: {when.isoformat()} is out of range")
        if when.tzinfo:
            self._zoned += 1
            return (when - _UTC_EPOCH) // _MICROSECOND
        self._naive += 1
        return (when - _EPOCH) // _MICROSECOND


def to_datetime(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND
