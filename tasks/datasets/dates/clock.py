"""Finds the time of day and its zone in a written date."""

import re
from datetime import time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

# dateutil is not used here: it reads a zone's name by the machine's own zone, and GMT+1 as UTC-1.
_CLOCK = re.compile(
    r"""(?<![\d.])(?:
        (?P<hour>\d\d?)(?::|h(?=\d)|(?<=[\s_T]\d\d)[.-]|(?<=\s\d)\.)(?P<minute>\d\d)
        (?:[:.-](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?(?![\d:]))?(?!\d|[.-]\d{4}\.)
        |(?P<whole_hour>\d\d?)(?=\ ?[ap]\.?\ ?m\b)
    )
    (?:\ ?\(?(?P<half>[ap])\.?\ ?m\b\.?\)?|\ ?(?:uhr|h)\b)?
    (?:\ ?\(?(?:utc|gmt)?\ ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?(?!\d)\)?)?
    (?:\ ?[(\[]?(?P<zone>[a-z]+(?:/[a-z_-]+)+|(?!oct|sept|sat)(?-i:[A-Z]{1,4}T|MSK)|utc|gmt|z)\b[)\]]?)?""",
    re.IGNORECASE | re.VERBOSE,
)
_EAST_ASIAN_CLOCK = re.compile(
    r"(?:\(?(?:(?P<am>上午|凌晨|早上|午前|오전)|(?P<pm>下午|晚上(?! ?12)|午後|오후))\)? ?)?"
    r"(?<![\d:.])(?P<hour>\d\d?)"
    r"(?:[時时点點시](?: ?(?P<half_past>[半반])| ?(?P<minute>\d\d?)[分분](?: ?(?P<second>\d\d?)[秒초])?)?"
    r"|(?P<rest>(?::\d\d){1,2}))"
)
_EAST_ASIAN_WEEKDAY = re.compile(
    r"(?:星期|[周週])[一二三四五六日天]|[月火水木金土日]曜日?|[월화수목금토일]요일"
)
_NUMERIC_DATE = re.compile(r"(?<![\d:])(?:\d{4}|\d\d?)([./-]) ?\d\d?\1 ?(?:\d{4}|\d\d?)(?!\d)")
# A name that is not here, such as CST or IST, stands for several offsets, and counts as no zone.
_HOURS_FROM_UTC = {
    "Z": 0,
    "UT": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "SGT": 8,
    "HKT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "EDT": -4,
    "EST": -5,
    "CDT": -5,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
    "HST": -10,
}


def split_clock(text: str) -> tuple[str, time | None]:
    """Returns the text without its time of day, and that time. Raises ValueError if it is impossible."""
    if not text.isascii():
        text = _EAST_ASIAN_CLOCK.sub(_as_english_clock, _EAST_ASIAN_WEEKDAY.sub("", text))
    # The date is masked, so that no part of 02.03.2026 is taken for a time.
    masked = _NUMERIC_DATE.sub(lambda date: "#" * len(date[0]), text, count=1)
    if not (match := _CLOCK.search(masked)):
        return text, None
    hour = int(match["hour"] or match["whole_hour"])
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(text)
        hour = hour % 12 + (12 if match["half"].lower() == "p" else 0)
    microsecond = int((match["fraction"] or "").ljust(6, "0")[:6])
    clock = time(hour, int(match["minute"] or 0), int(match["second"] or 0), microsecond, _zone(match))
    return f"{text[: match.start()]} {text[match.end() :]}".strip(), clock


def _as_english_clock(match: re.Match[str]) -> str:
    """Rewrites 午後3時5分 as 3:05:00 pm."""
    half = "am" if match["am"] else "pm" if match["pm"] else None
    if match["rest"] and not half:
        return match[0]
    minute = 30 if match["half_past"] else int(match["minute"] or 0)
    rest = match["rest"] or f":{minute:02}:{int(match['second'] or 0):02}"
    return f" {int(match['hour']) or 12}{rest} {half}" if half else f" {match['hour']}{rest}"


def _zone(match: re.Match[str]) -> tzinfo | None:
    if match["sign"]:
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        return timezone(-offset if match["sign"] == "-" else offset)
    name = match["zone"] or ""
    if "/" in name:
        try:
            return ZoneInfo(name)
        except (ZoneInfoNotFoundError, OSError):
            raise ValueError(name) from None
    hours = _HOURS_FROM_UTC.get(name.upper())
    return None if hours is None else timezone(timedelta(hours=hours))
