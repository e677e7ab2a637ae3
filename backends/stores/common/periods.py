"""Finds the period that a question names, such as "in May 2023", and words a day. It knows only English."""

import re
from datetime import date, datetime, timedelta
from typing import NamedTuple

from dateutil.relativedelta import MO, relativedelta

from memhorizon.core.text.transcript import MONTHS, format_time

_MONTH = "(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + ")"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:19|20)\d\d"
_AMOUNT = r"(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)"
_UNIT = "(?:day|week|month|year)"
_WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_BOUNDS = "before|after|since|until"
# A month or a year on its own counts only after a preposition, since "May" and "2000" are often neither.
# Nor does a month that starts a name, as in "March Street".
_PHRASE = re.compile(
    rf"""\b(?:(?P<bound>{_BOUNDS}|in|during)\s+(?:the\s+)?)?
    (?: (?P<date>{_YEAR}-\d\d-\d\d
          | (?:{_DAY}\s+(?:of\s+)?{_MONTH} | {_MONTH}\s+{_DAY}\b) (?:,?\s+{_YEAR})?
          | {_MONTH}(?:,|\s+of)?\s+{_YEAR}
          | (?(bound)(?:{_MONTH}(?!\s+(?-i:[A-Z][a-z]))|{_YEAR})|(?!)))
      | (?:past|last)\s+(?P<past>{_AMOUNT}\s+{_UNIT}s?) | (?:past|(?<=the\s)last)\s+(?P<past_one>{_UNIT})
      | (?P<relative>yesterday | today | (?:last|this)\s+(?:week|month|year) | {_AMOUNT}\s+{_UNIT}s?\s+ago)
      | last\s+(?P<weekday>{_WEEKDAY})
    )\b(?!['\N{{RIGHT SINGLE QUOTATION MARK}}]s) (?(date)|(?!\s+of\b))""",
    re.I | re.X,
)


class Period(NamedTuple):
    """Whole days, from `start` up to but not including `end`."""

    start: date
    end: date

    def has(self, time: datetime) -> bool:
        return self.start <= time.date() < self.end


def named_period(text: str, now: datetime | None) -> Period | None:
    """Returns the shortest period that covers all those named. Without `now`, only a year places one."""
    periods = [period for found in _PHRASE.finditer(text) if (period := _resolve(found, now))]
    if not periods:
        return None
    start, end = max(period.start for period in periods), min(period.end for period in periods)
    if start < end and all(each.start == date.min or each.end == date.max for each in periods):
        return Period(start, end)  # as in "after May and before August"
    return Period(min(period.start for period in periods), max(period.end for period in periods))


def format_day(day: date) -> str:
    return format_time(datetime(day.year, day.month, day.day)).strip("[]")


def _resolve(found: re.Match[str], now: datetime | None) -> Period | None:
    from dateparser.date import DateDataParser

    past = found["past"] or (found["past_one"] and f"1 {found['past_one']}")
    phrase = f"{past} ago" if past else found["date"] or found["relative"] or found["weekday"]
    if now is None and not re.search(_YEAR, phrase):
        return None
    base = (now or datetime(2000, 1, 1)).replace(tzinfo=None)
    settings = {"RELATIVE_BASE": base, "PREFER_DATES_FROM": "past"}
    parsed = DateDataParser(languages=["en"], settings=settings).get_date_data(phrase)
    if parsed.date_obj is None:
        return None
    day = parsed.date_obj.date()
    start, end = (day, base.date() + timedelta(days=1)) if past else _around(day, parsed.period)
    bounded = {
        "before": (date.min, start),
        "until": (date.min, end),
        "after": (end, date.max),
        "since": (start, date.max),
    }
    return Period(*bounded.get((found["bound"] or "").lower(), (start, end)))


def _around(day: date, unit: str) -> tuple[date, date]:
    """Returns the calendar day, week, month or year that has this day."""
    if unit == "week":
        return (start := day + relativedelta(weekday=MO(-1))), start + timedelta(weeks=1)
    if unit == "month":
        return (start := day.replace(day=1)), start + relativedelta(months=1)
    if unit == "year":
        return (start := day.replace(month=1, day=1)), start + relativedelta(years=1)
    return day, day + timedelta(days=1)
