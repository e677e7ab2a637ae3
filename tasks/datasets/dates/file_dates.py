"""Reads a file's dates. Where one can be read in several ways, the rest of the file decides."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypeVar

from memhorizon.core.errors import InputError, error_context, require
from memhorizon.tasks.datasets.dates.readings import (
    DAY_FIRST,
    MONTH_FIRST,
    YEAR_FIRST,
    Readings,
    find_readings,
    normalize,
)
from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.datasets.io.fields import fold
from memhorizon.tasks.datasets.io.json_records import read_records

T = TypeVar("T")
# Takes a field's name, for errors, and its value.
ReadTime = Callable[[str, object], datetime]

ORDERS = {DAY_FIRST: "day first", MONTH_FIRST: "month first", YEAR_FIRST: "year first"}
_SEPARATORS = ("/", ".", "-")


class _NeedsSurvey(Exception):
    """A date cannot be read until the whole file has been seen."""


class DatedRecords(Generic[T]):
    """Parses a file's records. The first date in doubt costs one more pass over the file."""

    def __init__(self, path: Path, parse: Callable[[dict[str, Any], Repairs, ReadTime], T]) -> None:
        self._path, self._parse = path, parse
        self._survey: Survey | None = None

    def parse(self, place: str, record: dict[str, Any], repairs: Repairs) -> T:
        counted = repairs.copy()
        try:
            with error_context(place):
                parsed = self._call(record, counted, lambda field, value: self._read(field, value, counted))
        except _NeedsSurvey:
            self._survey = self._survey_file()
            return self.parse(place, record, repairs)
        repairs.update(counted - repairs)
        return parsed

    def _call(self, record: dict[str, Any], repairs: Repairs, read_time: ReadTime) -> T:
        fields = {key: value for key, value in record.items() if fold(key) != "dateorder"}
        return self._parse(fields, repairs, read_time)

    def _read(self, field: str, value: object, repairs: Repairs) -> datetime:
        style, times = require_readings(field, value)
        if len(set(times.values())) == 1:
            return next(iter(times.values()))
        if self._survey is None:
            raise _NeedsSurvey
        with error_context(field):
            convention = self._survey.choose(normalize(value), Readings(style, times))
        if convention in ORDERS:
            repairs[f'dates with "{style}" that have several readings, read {ORDERS[convention]}'] += 1
        return times[convention]

    def _survey_file(self) -> "Survey":
        survey = Survey()
        for place, record in read_records(self._path):
            with error_context(place):
                survey.declare(value for key, value in record.items() if fold(key) == "dateorder")
                self._call(record, Counter(), survey.add)
        return survey


class Survey:
    """What a file's dates show about their conventions, by style."""

    def __init__(self) -> None:
        self._declared: str | None = None
        self._examples: dict[str, dict[frozenset[str], str]] = defaultdict(dict)  # by possible conventions
        self._years: dict[tuple[str, str], set[int]] = defaultdict(set)  # by style and convention

    def declare(self, orders: Iterable[object]) -> None:
        for order in (str(order).strip().upper() for order in orders if order is not None):
            require(order in ORDERS, f"date_order: it should be one of {', '.join(ORDERS)}")
            require(self._declared in (None, order), f"date_order: an earlier record says {self._declared}")
            self._declared = order

    def add(self, field: str, value: object) -> datetime:
        """Notes a date, and returns a stand-in for it."""
        self.note(normalize(value), require_readings(field, value))
        return datetime(2000, 1, 1)

    def note(self, text: str, readings: Readings) -> None:
        self._examples[readings.style].setdefault(frozenset(readings.times), text)
        for convention, time in readings.times.items():
            self._years[readings.style, convention].add(time.year)

    def choose(self, text: str, readings: Readings) -> str:
        """Returns the convention by which to read a date, or refuses it if the file leaves several."""
        style, times = readings
        if self._declared and self._declared in times:
            return self._declared
        examples = self._examples[style]
        possible = self._customary(style, set(times).intersection(*examples))
        if len({times[convention] for convention in possible}) == 1:
            return min(possible)
        days = " or ".join(sorted({times[name].date().isoformat() for name in possible or times}))
        cause = "no other date in the file tells which"
        if not possible:
            telling = sorted(examples, key=len)[:3]
            cause = f"the file's dates follow no one order ({', '.join(examples[key] for key in telling)})"
        fix = "write the dates like 2026-03-14"
        if style in _SEPARATORS:
            fix = f'day and month are in doubt, so add "date_order": "DMY" or "MDY" to a record, or {fix}'
        raise InputError(f"{text!r} may be {days}, and {cause}; {fix}")

    def _customary(self, style: str, possible: set[str]) -> set[str]:
        """Leaves out the orders that are possible, but that nobody who writes in this style means."""
        if YEAR_FIRST in possible and (others := possible - {YEAR_FIRST}):
            # A two-digit year comes last, unless the dates would fall in fewer years if it came first.
            first, last = (len(self._years[style, order]) for order in (YEAR_FIRST, min(others)))
            if last < first or (last == first and style != "-"):
                possible = others
        return possible - {MONTH_FIRST} if style == "." and DAY_FIRST in possible else possible


def require_readings(field: str, value: object) -> Readings:
    readings = find_readings(normalize(value))
    if not readings.times:
        raise InputError(
            f"{field}: {str(value)[:60]!r} is not a date with a day, a month and a year; "
            "write it like 2023-05-30T23:40"
        )
    return readings
