"""Grades answers that choose: yes or no, one of two options, or an order. All text here is normalized."""

import re

from memhorizon.tasks.scoring.normalize import content_words
from memhorizon.tasks.scoring.offline.conclusion import clauses, sentences
from memhorizon.tasks.scoring.offline.refusals import declines
from memhorizon.tasks.scoring.offline.statements import ALTERNATIVE, NEGATION, opposes, without_denials

_LIKELY = r"(?:(?:most |very )?likely|probably|presumably|definitely|certainly|absolutely|of course|i think)"
_YES_OR_NO = re.compile(
    rf"[\"' ]*(?:{_LIKELY},? )?(?:(?P<yes>yes|yeah|yep|yup|true|correct|indeed|sure|so(?=\W*$))"
    r"|(?P<no>no|not|nope|nah|never|false|incorrect|unlikely|not (?:really|at all|yet"
    r"|anymore)|i don't think so))"
    r"(?= ?(?:[-,.;:!(\"\n]|$)| (?:because|since|as|i|you|he|she|it|they|but)\b)"
    rf"|(?P<sure>{_LIKELY})(?=[.!,]|$)"
)
POLITE_OPENER = re.compile(r"^(?:(?:sure|certainly|of course|absolutely)[.!,]\s+)+", re.I)
_LEAD_IN = re.compile(r"^.*\b(?:answer(?: is)?|history|provided|conversations?|say|so|therefore)[,:]? ")
_BOTH = re.compile(
    r"\b(?:yes|no),?(?: and | or |/|,? (?:or )?maybe | )(?:no|yes)(?=\W*$|[.,])"
    r"|\bdepends\b|\bmay or may not\b"
    r"|\bor (?:maybe|perhaps) not\b|\bmaybe not\b"
)
_CLOSED_QUESTION = re.compile(
    r"(?:^|[,.:] )(?:is|are|was|were|am|do|does|did|has|have|had|can|could|will|would|should)\b"
)
_UNSURE = re.compile(r"\b(?:might|may|maybe|perhaps|possibly|whether)\b")
_VERDICT = re.compile(r"\b(?:first|answer)\b|^so ")
_ORDER_WORD = re.compile(r"\b(?:before|after)\b")


def gold_yes_or_no(question: str, gold: str) -> bool | None:
    """Returns the yes or no that the gold opens with, if that is its answer and no title."""
    is_closed = _CLOSED_QUESTION.search(question) or re.match(r"(?:yes|no)\W*(?:$|[,;] )", gold)
    return _yes_or_no(gold) if is_closed else None


def is_undecided(answer: str) -> bool:
    return bool(_BOTH.search(answer) or _UNSURE.search(answer)) or declines(answer)


def says_yes(question: str, answer: str) -> bool | None:
    """Returns whether the answer affirms the question, or None if it does neither, or both."""
    if _BOTH.search(answer):
        return None
    if opener := POLITE_OPENER.match(answer):  # it means yes only if the rest is beside the question
        rest = answer[opener.end() :]
        is_beside = not (is_undecided(rest) or set(content_words(rest)) & set(content_words(question)))
        verdict = says_yes(question, rest)
        return True if verdict is None and is_beside else verdict
    stated = [part for part in clauses(answer) if not part.endswith("?")]
    for part in stated:
        if (verdict := _yes_or_no(part)) is not None or (
            verdict := _yes_or_no(_LEAD_IN.sub("", part))
        ) is not None:
            return verdict
    asked = set(content_words(question))
    for part in stated:
        if declines(part) or _UNSURE.search(part):
            return None
        is_short_reply = re.fullmatch(
            r"(?:i|you|he|she|it|they) (?:do|did|ha|is|w|a|c)\w*(?:'t| not)?\W*", part
        )
        shared = asked & set(content_words(part))
        if is_short_reply or len(shared) >= max(1, len(asked) / 2) or (shared and part.startswith("no ")):
            main = re.split(r" (?:if|because|since|as|and)\b", part)[0]
            if NEGATION.search(main) or "unlikely" in main:
                return False
            if opposes(question, main):
                return False
            # "You have a dog" does not affirm "Do I have a cat?"
            if is_short_reply or len(shared) >= 0.7 * len(asked):
                return True
    return None


def ordered_items(question: str, gold: str) -> list[set[str]]:
    """Returns the words of each item, if the question asks for an order."""
    if not re.search(
        r"\b(?:(?:the|what|which|in) (?:\w+ )?(?:order|sequence)|first, second|first to last)\b", question
    ):
        return []
    gold = re.sub(r"^[^,]*: |\b(?:first|finally|lastly)\b|\b\d\. ", "", gold)
    gold = re.sub(r"\b(?:started|began|finished|ended) with\b", "", gold)
    parts = re.split(r",|\. |\bthen\b|followed by|->|→", gold)
    items = [set(item) for item in map(content_words, parts) if item]
    return items if len(items) > 1 else []


def in_order(items: list[set[str]], answer: str) -> bool:
    """Returns whether the answer's list names the items in this order."""
    listed = re.findall(r"^\d+[.)] (.*)", answer, re.M)
    answer = re.sub(r"\bfirst to last\b", "", answer)
    if len(items) == 2 and re.search(r"\w after \w", answer) and "after that" not in answer:
        items = items[::-1]
    parts = (
        listed
        if len(listed) > 1
        else re.split(r"[,;:\n>→]|\. |\b(?:then|and|before|after|followed by)\b", answer)
    )
    order = []
    for part in parts:
        found = set(content_words(part))
        # A word counts for less the more items share it.
        scores = [
            sum(1 / sum(word in other for other in items) for word in found & item)
            + len(found & item) / len(item)
            for item in items
        ]
        if max(scores) > 1 and scores.count(max(scores)) == 1:
            order.append(scores.index(max(scores)))
    return list(dict.fromkeys(order)) == list(range(len(items))) and not declines(clauses(answer)[-1])


def options(question: str, gold: str) -> tuple[set[str], set[str]] | None:
    """Returns the words that tell the right option and the wrong one, if the question offers two."""
    match = re.search(r"[,:] ([^,:]{1,200}?),? or ([^,:]+)$", question) or re.search(
        r"(\w+) or ([^,:]+)$", question
    )
    if match:
        chosen = re.split(r"(?<= first),| (?:before|after) ", gold)[0] if " first" in gold else gold
        wanted, both = set(content_words(chosen)), [set(content_words(option)) for option in match.groups()]
        worse, better = sorted(both, key=lambda option: len(wanted & option))
        new = wanted - set(content_words(question[: match.start()]))
        if len(wanted & better) > max(len(new) / 2, len(wanted & worse)):
            return better - worse, worse - better
    return None


def prefers(right: set[str], wrong: set[str], question: str, answer: str) -> bool:
    """Returns whether the answer picks the right option. A clause that says which came first decides."""
    direction = 1 if re.search(r"\b(?:first|earlier)\b", question) else 0
    direction = direction or -bool(re.search(r"\b(?:last|later|recently)\b", question))
    stated = (sentence for sentence in sentences(answer) if not sentence.endswith("?") or len(sentence) < 20)
    parts = [part for each in stated for part in re.split(r", (?=it |we |i can|so )|\bthat\b|\?", each)]
    for part in sorted(parts, key=lambda text: (not _VERDICT.search(text), not _ORDER_WORD.search(text))):
        claim = without_denials(part)
        named = [word for word in content_words(claim) if word in right or word in wrong]
        if not named or declines(part.split(", but")[0]):
            continue
        if right & set(named) and wrong & set(named):
            is_list = re.fullmatch(r"\w+(?:,| and|/) ?\w+\W*", claim)
            if is_list or re.search(rf"{ALTERNATIVE}|\bboth\b|same (?:time|day)", claim):
                return False
        is_later = "first" not in claim and re.search(
            r"(?<!^)\b(?:after|later|second|last(?=\W*$))\b|^before\b", claim
        )
        is_earlier = re.search(r"(?<!^)\bbefore\b|\bfirst\b|^after\b", claim)
        return (named[0] in right) != bool(is_later if direction > 0 else direction and is_earlier)
    return False


def _yes_or_no(text: str) -> bool | None:
    match = _YES_OR_NO.match(text)
    return match and not match["no"]
