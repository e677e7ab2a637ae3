"""Lists every way in which one written date can be read. None depends on today's date or on the locale.

Given a whole date, a library guesses: dateutil reads 2023/13/05 as 13 May, and takes a missing year from
today. So each convention is tried by itself, and only one that accounts for all the text gives a reading.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from dateutil import parser

from memhorizon.tasks.datasets.dates.clock import split_clock

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "DMY", "MDY", "YMD"

_MAX_CHARACTERS = 100
_UNIX_SECONDS = 315_532_800, 4_102_444_800  # from 1980 to 2100, so that only one unit fits a number
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}
_NUMBER = re.compile(r"\d+(\.\d+)?(e\+?\d\d?)?", re.IGNORECASE)
_ISO = re.compile(
    r"\d{4}-?(\d\d-?\d\d|W\d\d-?\d)([T ]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)?(Z|[+-]\d\d:?(\d\d)?)?)?"
)
_NUMERIC = re.compile(r"(\d{4}|\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d?)")
_EAST_ASIAN = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
_FILLER = re.compile(r"\([^\d()]*\)|\b(?:at|on|the|of)\b|(?<=\d)(?:st|nd|rd|th|T)\b|[,@\[\]]", re.IGNORECASE)
_LANGUAGES = "cs da de el es fi fr hr hu id it nb nl pl pt ro ru sv tr uk".split()  # noqa: SIM905


class Readings(NamedTuple):
    """A date's meaning under each convention. Dates of one `style` in a file share their convention."""

    style: str
    times: Mapping[str, datetime]


class _English(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified else full_year(year)


_ENGLISH = _English(dayfirst=True)


def normalize(value: object) -> str:
    """Returns a date's text with plain digits and spaces, or "" if the value cannot be a date."""
    text = str(value) if type(value) in (str, int, float, Decimal) else ""
    text = " ".join(unicodedata.normalize("NFKC", text).split()) if len(text) <= _MAX_CHARACTERS else ""
    return re.sub("[\u200e\u200f]", "", text).replace("\u2212", "-")


@functools.lru_cache(maxsize=4096)
def find_readings(text: str) -> Readings:
    """Returns the readings of a normalized date. There are none if it is impossible or incomplete."""
    if _NUMBER.fullmatch(text):
        return Readings("number", _valid({"unix": _from_unix, "compact": _from_compact}, text))
    if _ISO.fullmatch(text) and (times := _valid({"iso": datetime.fromisoformat}, text)):
        return Readings("iso", times)
    try:
        rest, clock = split_clock(_EAST_ASIAN.sub(r"\1-\2-\3 ", text))
    except ValueError:
        return Readings("", {})
    style, days = _read_day(rest)
    return Readings(style, {name: datetime.combine(day, clock or time()) for name, day in days.items()})


def _valid(readers: Mapping[str, Callable[[str], Any]], text: str) -> dict[str, Any]:
    found = {}
    for name, read in readers.items():
        with suppress(ValueError, OverflowError):
            found[name] = read(text)
    return found


def _from_unix(text: str) -> datetime:
    for per_second in (1, 10**3, 10**6, 10**9):
        if _UNIX_SECONDS[0] <= (seconds := Decimal(text) / per_second) < _UNIX_SECONDS[1]:
            return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(seconds * 10**6))
    raise ValueError(text)


def _from_compact(text: str) -> datetime:
    digits = text.removesuffix(".0")
    found = datetime.strptime(digits, form := _COMPACT.get(len(digits), ""))
    # strptime also takes one digit for a field, and so finds a date in almost any number.
    if not (1900 <= found.year < 2100 and found.strftime(form).startswith(digits)):
        raise ValueError(text)
    return found


def full_year(year: int) -> int:
    """Completes a two-digit year as POSIX does."""
    return year if year >= 100 else year + (2000 if year < 69 else 1900)


@functools.lru_cache(maxsize=4096)
def _read_day(text: str) -> tuple[str, dict[str, date]]:
    """Returns the style of a date without its time of day, and its day under each convention."""
    weekdays = {_ENGLISH.weekday(word) for word in re.findall(r"[A-Za-z]+", text)} - {None}
    words = [word for word in _FILLER.sub(" ", text).split() if _ENGLISH.weekday(word.strip(".")) is None]
    bare = " ".join(words).strip(" .:_-")
    if match := _NUMERIC.fullmatch(bare):
        days = _numeric_days(match[1], match[3], match[4])
        style = "iso" if len(match[1]) == 4 else match[2]  # 2026/03/02 says nothing about 02/03/2026
        return style, {order: day for order, day in days.items() if day.weekday() in weekdays} or days
    if re.fullmatch(r"\d{8}", bare):
        return "iso", _valid({"iso": lambda digits: _from_compact(digits).date()}, bare)
    if len(re.findall(r"\d+", bare)) != 2:  # a day and a year, beside the name of a month
        return "", {}
    if days := _valid({"en": _english_day}, bare):
        return "english", days
    return "language", _valid({name: functools.partial(_foreign_day, name) for name in _LANGUAGES}, text)


def _numeric_days(*numbers: str) -> dict[str, date]:
    days = {}
    for order in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST):
        year, month, day = (numbers[order.index(letter)] for letter in "YMD")
        if re.fullmatch(r"(?:[12]\d)?\d\d", year) and len(month) <= 2 and len(day) <= 2:
            with suppress(ValueError):
                days[order] = date(full_year(int(year)), int(month), int(day))
    return days


def _english_day(text: str) -> date:
    words = re.findall(r"[^\W\d_]+", text)
    if len(words) != 1 or not _ENGLISH.month(words[0]):
        raise ValueError(text)
    spaced = " ".join(re.findall(r"\d+|[^\W\d_]+", text))
    # A part that the text lacks is taken from the default, and then the two differ.
    first, second = (parser.parse(spaced, _ENGLISH, default=datetime(year, 1, year % 9)) for year in (4, 8))
    if first != second or first.year < 1000:
        raise ValueError(text)
    return first.date()


def _foreign_day(language: str, text: str) -> date:
    found = _language_parser(language).get_date_data(text).date_obj
    numbers = sorted(map(int, re.findall(r"\d+", text)))
    if found is None or found.time() != time() or numbers != [found.day, found.year]:
        raise ValueError(text)
    return date(found.year, found.month, found.day)


@functools.cache
def _language_parser(language: str) -> Any:
    from dateparser.date import DateDataParser  # slow to import

    settings: Any = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"], "TIMEZONE": "UTC"}
    return DateDataParser([language], settings=settings)
