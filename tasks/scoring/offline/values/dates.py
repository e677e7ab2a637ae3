"""Reads dates as ranges of days, so that "the Friday before 15 April 2024" equals "12 April 2024"."""

import functools
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta

from dateutil.parser import parserinfo
from dateutil.relativedelta import relativedelta, weekday

from memhorizon.tasks.datasets.dates.readings import full_year
from memhorizon.tasks.scoring.normalize import MONTH, WEEKDAY, normalize

_NAMES = parserinfo()
_ANY_YEAR = 2000  # a leap year, for a date that names none
_LANGUAGES = ["ar", "de", "es", "fr", "it", "nl", "pl", "pt", "ru", "sv", "tr", "uk"]
_SEASONS = {"spring": 3, "summer": 6, "fall": 9, "autumn": 9, "winter": 12}  # each one's first month
_PARTS = {  # of a month, by its days; a year's or a season's are in proportion
    "early|beginning|start": (1, 12),
    "mid|middle": (10, 21),
    "late|end": (19, 31),
    "first week(?:end)?": (1, 8),
    "second week(?:end)?": (7, 15),
    "third week(?:end)?": (14, 22),
    "(?:last|final|fourth) week(?:end)?": (22, 31),
    "first half": (1, 16),
    "(?:second|latter) half": (15, 31),
}
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?(?![\d:]|\.\d)"
_YEAR = r"(?:1[89]|2[01])\d\d(?!\d)"
_TO = r"(?: ?- ?| (?:to|through|until) )"
_AND = rf"(?:{_TO}| and | or |/)"
_IN_YEAR = rf"(?:(?:[,.] ?| of | in | )(?P<year>{_YEAR}|'\d\d\b|(?<=[a-z] )\d\d(?=\.?$)))?"
_FORMS = [
    re.compile(rf"(?<![a-z\d$€£])(?<!\d[.,:/]){form}")
    for form in (
        rf"(?P<year>{_YEAR})(?:[-/.]| ?[年년] ?)(?P<month>\d\d?)(?:[-/.]"
        r"| ?[月월] ?)(?P<day>\d\d?)(?!\d)[日일]?",
        rf"(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<year>{_YEAR}|(?<=/)\d\d\b)",
        rf"(?P<year>{_YEAR}),? (?P<month>{MONTH}) (?P<day>{_DAY})(?!,? \d)",
        rf"(?:(?P<first>{_DAY})(?:{_AND}|, ))?(?:the )?(?P<day>{_DAY})(?: of | |-|\. )?"
        rf"(?P<month>{MONTH})(?![a-z])(?:-(?=\d{{4}}))?{_IN_YEAR}",
        rf"(?P<day>{_DAY})(?:er|\.)? (?:de )?(?P<month>[^\W\d]{{3,12}}) (?:del? )?(?P<year>{_YEAR})",
        rf"(?P<month>{MONTH})\.? (?:the )?(?:(?P<first>{_DAY})(?:{_AND}|, (?={_DAY},? (?:or|and) \d)))?"
        rf"(?P<day>{_DAY}){_IN_YEAR}",
        rf"(?P<year>{_YEAR})[-/年](?P<month>0?[1-9]|1[0-2])(?!\d)月?",
        rf"(?P<month>0?[1-9]|1[0-2])/(?P<year>{_YEAR})",
        r"(?P<month>\d\d?)月(?P<day>\d\d?)日",
        rf"(?P<month>{MONTH}|{'|'.join(_SEASONS)})(?:[,.] ?| of | \(?)(?P<year>{_YEAR})",
        rf"(?P<month>(?!may|mar\b|jan\b)(?:{MONTH})|(?<=in |of |ly |te |id-|or )may|may(?= or "
        r"|, [a-z]+\W*$)|^may(?=\W*$))\b",
        rf"(?P<year>{_YEAR})(?![.,]\d|%|s\b| (?!was|is)[a-z]+s\b)",
    )
]
_RELATIVE = re.compile(
    rf"(?:\b(?:the|a|an|last|on) )*(?:(?P<count>\d{{1,4}}|few|several) )?"
    rf"(?P<unit>{WEEKDAY}|weekend|day|night|evening|week|month|year)s? (?:(?:just|immediately|right) )?"
    r"(?P<side>before|prior to|preceding|leading up to|after|following|of|starting"
    rf"|ending) (?:on )?(?:the )?(?:{WEEKDAY},? )?$"
    rf"|\b(?P<near>last|next) (?P<unit2>{WEEKDAY}|weekend|week|month|year)\W+(?:relative to|as of|from) $"
    r"|\b(?P<open>before|prior to|after) (?:the )?$"
)
_PART = re.compile(rf"\b(?:the )?({'|'.join(_PARTS)})(?: (?:of|in))?(?: the)?[ -]$")


@dataclass(frozen=True)
class Period:
    """The days from `first` to `last`, one of which is meant."""

    first: date
    last: date
    span: tuple[int, int]
    has_year: bool = True
    swapped: date | None = None  # the other reading of 03/04/2024
    relation: str | None = None  # to the date that it is counted from, such as "week before"
    is_season: bool = False
    is_open: bool = False  # "before 5 May" is no day in particular

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1


def find_dates(text: str, year: int | None = None) -> list[Period]:
    """Returns the dates in normalized text. One without a year is in `year`, if that is given."""
    found, taken = [], bytearray(len(text))
    for match in (match for form in _FORMS for match in form.finditer(text)):
        start, end = match.span()
        if not any(taken[start:end]):
            with suppress(ValueError):  # no such day, or no month's name
                found.append(_read(match, year or _ANY_YEAR))
                taken[start:end] = b"\1" * (end - start)
    periods = []
    for period in _join_ranges(sorted(found, key=lambda each: each.span), text):
        with suppress(ValueError, OverflowError):  # counted to beyond the calendar
            periods.append(_qualify(period, text))
    return periods


def blank_dates(text: str) -> str:
    """Returns the text with spaces for its dates, but for bare years, which may be amounts."""
    characters = list(text)
    for start, end in (period.span for period in find_dates(text)):
        is_year = re.search(r"\b(?:in|since|from|year) $", text[max(0, start - 7) : start])
        if is_year or not text[start:end].isdigit():
            characters[start:end] = " " * (end - start)
    return "".join(characters)


def _month_number(name: str) -> int:
    if name.isdigit():
        return int(name)
    if re.fullmatch(MONTH, name):
        return _NAMES.month(name[:3]) or 0
    return _foreign_months().get(name, 0)


@functools.cache
def _foreign_months() -> dict[str, int]:
    """Returns the months' names in other languages, from the locale data of dateparser."""
    from dateparser.languages.loader import default_loader  # slow to import

    return {
        normalize(name): number
        for locale in default_loader.get_locales(languages=_LANGUAGES)
        for number, english in enumerate(parserinfo.MONTHS, 1)
        for name in locale.info[english[-1].lower()]
        if len(name) > 3 or name in ("mai", "мая", "mei")  # shorter ones are often other words
    }


def _read(match: re.Match[str], default_year: int) -> Period:
    fields = match.groupdict()
    name, has_year = fields.get("month"), bool(fields.get("year"))
    year = full_year(int(fields["year"].lstrip("'"))) if has_year else default_year
    if not name or name in _SEASONS:
        first = date(year, _SEASONS.get(name or "", 1), 1)
        return Period(
            first,
            first + relativedelta(months=3 if name else 12, days=-1),
            match.span(),
            is_season=bool(name),
        )
    month = _month_number(name)
    if not fields.get("day"):
        first = date(year, month, 1)
        return Period(first, first + relativedelta(day=31), match.span(), has_year)
    day, start = (int((fields.get(key) or fields["day"]).rstrip("stndrh")) for key in ("day", "first"))
    if fields.get("mark") and month > 12:
        day, start, month = month, month, day
    swapped = date(year, day, month) if fields.get("mark") in ("/", "-") and day <= 12 else None
    return Period(date(year, month, min(start, day)), date(year, month, day), match.span(), has_year, swapped)


def _join_ranges(periods: list[Period], text: str) -> list[Period]:
    """Makes one period of "30 June to 6 July 2023"."""
    joined = periods[:1]
    for end in periods[1:]:
        start = joined[-1]
        gap = text[start.span[1] : end.span[0]]
        is_between = gap in (" and ", ", and ") and text.endswith("between ", 0, start.span[0])
        first = start.first if start.has_year else start.first + relativedelta(year=end.first.year)
        is_change = re.search(r"ed from $", text[max(0, start.span[0] - 8) : start.span[0]])
        if (is_between or re.fullmatch(f",?{_TO}", gap)) and first <= end.last and not is_change:
            joined[-1] = Period(first, end.last, (start.span[0], end.span[1]), start.has_year or end.has_year)
        else:
            joined.append(end)
    return joined


def _qualify(period: Period, text: str) -> Period:
    """Applies the words before a date, such as "early" or "two weeks before"."""
    offset = max(0, period.span[0] - 60)
    lead, first, last = text[offset : period.span[0]], period.first, period.last
    if period.days > 27 and (match := _PART.search(lead)):
        low, high = next(days for names, days in _PARTS.items() if re.fullmatch(names, match[1]))
        first, last = (first + timedelta(round((day - 1) * (period.days - 1) / 30)) for day in (low, high))
    elif (match := _RELATIVE.search(lead)) and (period.days == 1 or match["side"] != "of"):
        first, last = _shift(period, match)
        relation = f"{match['unit']} {'before' if first < period.first else 'after'}"
        period = replace(period, relation=relation, is_open=bool(match["open"]))
    else:
        return period
    return replace(
        period, first=first, last=last, span=(offset + match.start(), period.span[1]), swapped=None
    )


def _shift(period: Period, match: re.Match[str]) -> tuple[date, date]:
    unit, side = match["unit"] or match["unit2"], match["side"] or match["near"] or match["open"]
    sign = 1 if side in ("after", "following", "next", "starting") else -1
    anchor, day = period.last if sign > 0 else period.first, timedelta(1)
    count = int(match["count"]) if (match["count"] or "").isdigit() else None
    if side in ("of", "starting", "ending"):
        reach = {"week": 6, "weekend": 2}.get(unit, 0)
        return anchor - day * reach * (side != "starting"), anchor + day * reach * (side != "ending")
    if not unit:
        ends = [anchor + sign * day, anchor + sign * 60 * day]
    elif match["count"] and not count:  # "a few days"
        ends = [
            anchor + sign * day,
            anchor + sign * 7 * day * {"week": 7, "month": 30, "year": 365}.get(unit, 1),
        ]
    elif unit == "weekend":
        edge = anchor + sign * day + relativedelta(weekday=weekday(5 if sign > 0 else 6, sign * (count or 1)))
        ends = [edge, edge + sign * day]
    elif (index := _NAMES.weekday(unit)) is not None:
        ends = [anchor + sign * day + relativedelta(weekday=weekday(index, sign * (count or 1)))] * 2
    elif unit == "week" and (count or 1) == 1:  # the seven days next to it, or the calendar week
        monday = anchor - day * anchor.weekday() + sign * 7 * day
        ends = [anchor + sign * day, anchor + sign * 7 * day, monday, monday + 6 * day]
    elif unit == "week":
        ends = [anchor + day * (sign * 7 * (count or 1) + slack) for slack in (-3, 3)]
    elif unit == "month":
        ends = [anchor + relativedelta(months=sign * (count or 1), day=each) for each in (1, 31)]
    elif unit == "year":
        ends = [
            anchor + relativedelta(years=sign * (count or 1), month=m, day=d) for m, d in ((1, 1), (12, 31))
        ]
    else:
        ends = [anchor + sign * (count or 1) * day]
    return min(ends), max(ends)
