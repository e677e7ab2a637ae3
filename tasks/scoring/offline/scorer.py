"""Picks the comparison that suits each gold answer, and grades answers by it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from memhorizon.core.text.reasoning import strip_reasoning
from memhorizon.tasks.scoring.grading import Case, Grade
from memhorizon.tasks.scoring.normalize import content_words, normalize, plain, terms
from memhorizon.tasks.scoring.offline import choices, models
from memhorizon.tasks.scoring.offline.abstention import abstains, gives_up, without_declining
from memhorizon.tasks.scoring.offline.conclusion import clauses, conclusion, last_inference, sentences
from memhorizon.tasks.scoring.offline.gold import alternatives, as_amount, date_in_sentence, is_date
from memhorizon.tasks.scoring.offline.phrases import entails, phrase_matches
from memhorizon.tasks.scoring.offline.refusals import declines
from memhorizon.tasks.scoring.offline.statements import NEGATION, NOW, asserted, opposes
from memhorizon.tasks.scoring.offline.values.amounts import Amount
from memhorizon.tasks.scoring.offline.values.compare import amount_matches, date_matches
from memhorizon.tasks.scoring.offline.values.frequencies import as_times_a_year

RUBRIC_REASON = "the gold is a rubric, which only a model can judge"


class OfflineScorer:
    """Its name holds its version, which must rise with any change that can move a verdict."""

    name = "offline 2"
    spent = None

    def check(self) -> None:
        """Fetches its models now, and not at the first answer that needs one."""
        for model in (models.ENTAILMENT, models.EXTRACTION):
            models.download(model)

    def grade(self, cases: Sequence[Case]) -> list[Grade]:
        unscored = Grade(None, "unscored", RUBRIC_REASON)
        return [unscored if case.rule == "rubric" else Grade(is_correct(case)) for case in cases]


def is_correct(case: Case) -> bool:
    if case.expected is not None and case.answer.strip() == case.expected.strip():
        return True
    question, gold, answer = map(plain, (case.question, case.expected or "", strip_reasoning(case.answer)))
    if _bare(gold) in {_bare(answer), _bare(conclusion(answer))} - {""}:
        return True
    if case.rule == "abstention" or case.expected is None:
        return abstains(question, answer)
    if not gold or _bare(answer) in ("", _bare(question)):
        return False
    if _bare(gold) == "0" and _bare(answer) == "none":
        return True
    if not _states_an_absence(gold) and gives_up(question, conclusion(answer)):
        return False
    if halves := _then_and_now(question, gold, conclusion(answer)):
        return all(is_correct(replace(case, question=q, expected=g, answer=a)) for q, g, a in halves)
    if "how often" in question.lower() and (rate := as_times_a_year(normalize(gold))) != normalize(gold):
        gold, answer = rate, as_times_a_year(normalize(answer))
    golds = {each: as_amount(normalize(question), normalize(each)) for each in alternatives(gold, question)}
    amounts = {each: amount for each, amount in golds.items() if amount}
    # A gold that lists alternatives has already said how far off an answer may be.
    if amounts and _gives_amount(question, amounts, answer, case.rule == "temporal" and len(golds) == 1):
        return True
    return any(_gives(question, each, answer) for each in golds if each not in amounts)


def _then_and_now(question: str, gold: str, answer: str) -> list[tuple[str, str, str]]:
    """Splits a question about an earlier value and the present one, so that the two cannot be swapped."""
    splits = []
    asked, said = re.split(r"(?<=\?) |,? and (?=what|how|where|wh[oi])", question), clauses(answer)
    for parts in (asked, sentences(gold), [each for part in said for each in re.split(", and ", part)]):
        now = [part for part in parts if NOW.search(part)]
        splits.append((" ".join(part for part in parts if part not in now), " ".join(now)))
    is_split = len(asked) == 2 and all(map(all, splits))
    return list(zip(*splits, strict=True)) if is_split else []


def _bare(text: str) -> str:
    return normalize(text).strip("\"'.!。 ")


def _gives_amount(question: str, golds: dict[str, Amount], answer: str, off_by_one: bool) -> bool:
    (gold, amount), asked = next(iter(golds.items())), normalize(question)
    if amount.high == 0 and not re.search(r"\d", said := normalize(conclusion(answer))):
        return _says_none(asked, said) and not declines(said)
    slack = int(off_by_one and bool(re.search(r"how many (?:day|week|month)s", asked)))

    def matches(text: str) -> bool | None:
        if len(gold) < 30 and len(text) < 100 and opposes(normalize(gold), text):
            return False
        return amount_matches(asked, list(golds.values()), text, slack)

    return _gives_value(question, gold, answer, matches)


def _says_none(question: str, answer: str) -> bool:
    """Returns whether it denies what is counted. "You don't own pets" does, but not "it was not free"."""
    if negated := re.search(r"(?:\bnot|n't)\b(.*)", answer):
        counted = content_words(f"{question} any anything yet all own pay spend buy")
        return all(word in counted for word in content_words(negated[1])[:1])
    return bool(NEGATION.search(answer.removeprefix("no, ")) or re.search(r"\b(?:is|was|for) free\b", answer))


def _gives(question: str, gold: str, answer: str) -> bool:
    asked, wanted, final = normalize(question), normalize(gold), conclusion(answer)
    if (verdict := choices.gold_yes_or_no(asked, wanted)) is not None:
        if (said := choices.says_yes(asked, normalize(final))) is not None:
            return said == verdict
        claim = choices.POLITE_OPENER.sub("", final)
        is_a_claim = terms(final) & terms(question) and not choices.is_undecided(normalize(final))
        return bool(is_a_claim) and entails(question, claim, "Yes." if verdict else "No.")
    if items := choices.ordered_items(asked, wanted):
        return choices.in_order(items, normalize(final))
    if options := choices.options(asked, wanted):
        return choices.prefers(*options, asked, normalize(final))
    if date := wanted if is_date(asked, wanted) else date_in_sentence(asked, wanted):
        return _gives_value(question, gold, answer, lambda text: date_matches(asked, date, text))
    return phrase_matches(question, gold, _claims(question, gold, final))


def _gives_value(question: str, gold: str, answer: str, matches: Callable[[str], bool | None]) -> bool:
    """Compares the last part of the answer that has a value. One that declines or denies ends the search."""
    final = conclusion(answer)
    for part in dict.fromkeys((last_inference(final), final, answer)):
        if (verdict := matches(normalize(_claims(question, gold, part)))) is not None:
            return verdict
        if _states_an_absence(part):
            break
    return False


def _claims(question: str, gold: str, text: str) -> str:
    """Returns what the text asserts. "It is not available" declines, unless the gold says much the same."""
    return asserted(text if _states_an_absence(gold) else without_declining(text), question, gold)


def _states_an_absence(text: str) -> bool:
    return bool(NEGATION.search(text)) or declines(text)
