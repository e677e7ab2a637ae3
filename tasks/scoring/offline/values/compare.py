"""Compares the amount or the date that an answer commits to with the gold's."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, product

from text_to_num import text2num

from memhorizon.tasks.scoring.normalize import WEEKDAY, content_words
from memhorizon.tasks.scoring.offline.statements import ALTERNATIVE
from memhorizon.tasks.scoring.offline.values.amounts import Amount, find_amounts
from memhorizon.tasks.scoring.offline.values.dates import Period, find_dates
from memhorizon.tasks.scoring.offline.values.mentions import committed
from memhorizon.tasks.scoring.offline.values.units import convert, read_unit, tolerance

_NAMES_ITS_SOURCE = re.compile(
    r"\b(?:conversation|chat|session|message|memory|mentioned|said|stated|shared|noted|referenced|discussed"
    r"|dated|date is|today is|as of)(?: (?:it|this|that|on|from|in|of|dated|by \w+))* \(?$"
)


_COMPARES = re.compile(r"\b(?:than|more|less|left|remain\w*|difference|how much \w+er)\b")


def new_amounts(text: str, question: str) -> list[Amount]:
    """Returns the amounts in normalized text, apart from those that only repeat a phrase of the question."""

    def repeats(amount: Amount) -> bool:
        start, end = amount.span
        if (own := text[start:end]) not in question:
            return False
        before = re.findall(r"\b(?!ha[dv]|is |was )\w+\W?$", text[max(0, start - 20) : start])
        after = re.findall(r"^\W?\w+", text[end : end + 20])
        phrases = [word + own for word in before] + [own + word for word in after]
        if amount.unit:
            phrases.append(own)
        return any(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", question) for phrase in phrases)

    amounts = find_amounts(text)
    return [amount for amount in amounts if not repeats(amount)] or (amounts if len(text) < 20 else [])


def amount_matches(question: str, golds: Sequence[Amount], answer: str, slack: int) -> bool | None:
    """Returns whether the answer commits to an amount that is a gold's, or None if it gives none.

    `slack` is how many days, weeks or months a count of them may be off.
    """
    if asked := re.search(r"\bhow many (?:more )?(\w+)", question):
        golds = [replace(gold, unit=gold.unit or read_unit(asked[1])) for gold in golds]
    if "how old" in question:
        golds = [replace(gold, unit=gold.unit or "year") for gold in golds]
    if golds[0].high < 0 and re.search(r"\b(?:fell|dropped|down|loss|lost|decrease\w*|owed?)\b", answer):
        golds = [*golds, replace(golds[0], low=-golds[0].high, high=-golds[0].low)]
    gold, found = golds[0], new_amounts(answer, question) or _spelled_in_another_language(answer)
    if not (given := [each for each in found if _is_comparable(each, gold, question)]):
        return None
    topic = set(content_words(f"{question} {gold.noun}"))
    counts, sums = Counter[str | None](), defaultdict[str | None, float](float)
    for each in given:
        counts[each.unit] += 1
        sums[each.unit] += each.high

    def fit(amount: Amount) -> float:
        is_sum = counts[amount.unit] > 2 and math.isclose(sums[amount.unit], 2 * amount.high)
        names_topic = not gold.unit and bool(topic & set(content_words(amount.noun)))
        return (
            3 * (is_sum and not _COMPARES.search(question))
            + 1.5 * (amount.unit == gold.unit)
            + 1.5 * names_topic
        )

    def is_gold(amount: Amount, slack: int = 0) -> bool:
        matches = any(equal(amount, each, slack) for each in golds)
        return matches and not _counts_something_else(amount, gold, question)

    slack = slack if gold.unit in ("day", "week", "month") else 0
    if all(map(is_gold, given)):
        return True
    if any(is_gold(each, slack) for each in given):  # otherwise it cannot matter which one is meant
        chosen = committed(given, answer, question, fit)
        if all(map(is_gold, chosen)) or all(
            equal(each, chosen[0]) and is_gold(each, slack) for each in chosen
        ):
            return True
    return _adds_up(question, gold, given, answer)


def equal(given: Amount, gold: Amount, slack: int = 0) -> bool:
    if (given.bound and given.bound != gold.bound) or (given.per and gold.per and given.per != gold.per):
        return False
    pairs = list(product(given.readings, gold.readings))
    # A second reading counts only where it gives both a unit, or neither.
    pairs[1:] = [(one, other) for one, other in pairs[1:] if bool(one.unit) == bool(other.unit)]
    return any(_has_value(one, other, slack) for one, other in pairs)


def date_matches(question: str, gold: str, answer: str) -> bool | None:
    """Returns whether the answer commits to a date within the gold's, or None if it gives none."""
    wanted = find_dates(gold)[0]
    given = find_dates(answer, wanted.first.year)
    if not wanted.has_year and (years := [each.first.year for each in given if each.has_year]):
        wanted, given = (find_dates(gold, years[0]) or [wanted])[0], find_dates(answer, years[0])
    asked = {(each.first, each.last) for each in find_dates(question, wanted.first.year)}
    if (new := [each for each in given if (each.first, each.last) not in asked]) or len(answer) >= 30:
        given = new
    leads = ((each, answer[max(0, each.span[0] - 60) : each.span[0]]) for each in given)
    given = [each for each, lead in leads if not _NAMES_ITS_SOURCE.search(lead)] or given
    # "In June, on the 30th of June" is one date, told twice.
    wider = {
        wide
        for left, right in pairwise(given)
        for narrow, wide in ((left, right), (right, left))
        if narrow.days < wide.days and narrow.first <= wide.last and wide.first <= narrow.last
        if not re.search(ALTERNATIVE, answer[left.span[1] : right.span[0]])
    }
    chosen = [each for each in given if each not in wider]
    if len({within(each, wanted) for each in chosen}) > 1:
        chosen = committed(chosen, answer, question, lambda _: 0)
    if len(chosen) == 1 and not (wanted.relation or chosen[0].relation):
        days = _weekday_before(gold, wanted), _weekday_before(answer, chosen[0])
        if all(days) and days[0] != days[1]:
            return False
    return all(within(each, wanted) for each in chosen) if chosen else None


def within(given: Period, gold: Period) -> bool:
    """Returns whether a date is the gold's, or nearly all of a period lies in the gold's."""
    if (given.first, given.last) == (gold.first, gold.last):
        return True
    if given.is_open or (given.is_season and gold.days <= 31):
        return False
    if given.relation and given.relation == gold.relation:
        return False  # "the week before" another day is another week, though the two may overlap
    # 03/04/2024 is read either way, unless the other date is written like it.
    if given.swapped and not gold.swapped and gold.first <= given.swapped <= gold.last:
        return True
    if gold.swapped and not given.swapped and given.first == given.last == gold.swapped:
        return True
    shared = (min(given.last, gold.last) - max(given.first, gold.first)).days + 1
    return shared >= 0.7 * given.days


def _weekday_before(text: str, date: Period) -> list[str]:
    return re.findall(rf"({WEEKDAY}),? (?:the )?$", text[max(0, date.span[0] - 20) : date.span[0]])


def _has_value(given: Amount, gold: Amount, slack: int) -> bool:
    ends, error = [given.low, given.high], 1e-9
    if gold.unit == "clock" and not given.unit:  # "at 7"
        return given.low == given.high and (60 * given.low - gold.low) % 720 == 0
    if given.unit and gold.unit:
        ends = [value for end in ends if (value := convert(end, given.unit, gold.unit)) is not None]
        error = tolerance(given.unit, gold.unit) if ends else 0
    if not ends or (given.low != given.high and gold.low == gold.high):
        return False
    reach = slack if given.unit in (gold.unit, None) else min(slack, 0.5)
    pairs = zip(ends, (gold.low, gold.high), strict=True)
    return all(math.isclose(one, other, rel_tol=error, abs_tol=reach) for one, other in pairs)


def _is_comparable(given: Amount, gold: Amount, question: str) -> bool:
    """Returns whether an amount is of the gold's kind: a price for a price, and a count for a count."""
    if gold.unit and given.unit:
        units = product(*([each.unit for each in amount.readings if each.unit] for amount in (given, gold)))
        return any(convert(1, one, other) is not None for one, other in units)
    if gold.unit:  # a bare number takes the gold's unit, unless it counts something else
        return not given.noun or given.noun == gold.noun or f"{gold.unit.split()[-1]}s" in given.noun.split()
    if given.unit == "year" and re.search(r"\b(?:old|older|younger|age)\b", question):
        return True
    is_count = bool(gold.noun) or "how many" in question
    return (
        not given.unit
        or (given.unit == "meter" and gold.low >= 1e6)
        or not (is_count or given.unit == "clock")
    )


def _counts_something_else(given: Amount, gold: Amount, question: str) -> bool:
    """Finds "6 frogs" for a gold of "6 carp". What the question names may be called by another word."""
    counted, wanted = (set(content_words(amount.noun)) for amount in (given, gold))
    asked = set(content_words(question))
    return bool(not gold.unit and counted and wanted - asked and not counted & (wanted | asked))


def _adds_up(question: str, gold: Amount, given: Sequence[Amount], answer: str) -> bool:
    """Returns whether the answer gives each part of a total, and no total. LongMemEval passes that."""
    asks_other = _COMPARES.search(question) or re.search(r"\b(?:average|mean|gap|between|each)\b", question)
    if not re.search(r"\b(?:total|combined|altogether)\b", question) and (
        asks_other or " and " not in question
    ):
        return False
    if len(given) < 2 or re.search(rf"{ALTERNATIVE}|=", answer):
        return False
    if not all(content_words(answer[left.span[1] : right.span[0]]) for left, right in pairwise(given)):
        return False  # a bare list
    parts = [
        convert(each.low, each.unit, gold.unit) if each.unit and gold.unit else each.low for each in given
    ]
    return None not in parts and math.isclose(sum(filter(None, parts)), gold.low)


def _spelled_in_another_language(answer: str) -> list[Amount]:
    if len(answer) >= 40:
        return []
    for language in ("es", "fr", "de", "pt", "it", "nl"):
        with suppress(ValueError):
            return find_amounts(str(text2num(answer.strip(".!"), language)))
    return []
