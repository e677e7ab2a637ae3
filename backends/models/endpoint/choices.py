"""Reads which option a reply chose: from its log-probabilities if the server gives them, else its text."""

import math
import re
from collections.abc import Sequence
from typing import Any

from memhorizon.backends.models.endpoint.body import first_object
from memhorizon.backends.models.endpoint.usage import as_object
from memhorizon.core.episode import Answer
from memhorizon.core.text.words import whole_value_pattern

_NEGATED = re.compile(r"(\b(not|never|no longer|rather than|instead of)|n't) (in |at )?[\"'*]*$", re.I)
_ANSWER_MARK = re.compile(r"\banswer(?:\W{0,3}:| is\b:?)\s*(.+)|\\boxed\{(.+)\}|<answer>\s*(.+)", re.I)
_SPACE_MARKS = str.maketrans("Ġ▁Ċ’", "  \n'")  # some servers give tokens as their vocabulary spells them
_DECORATION = " \n\t\"'*`"
_MIN_SHARE = 0.5  # of the probability that the options must have, unless the reply starts with one


def option_probabilities(options: Sequence[str], body: dict[str, Any], text: str) -> tuple[float, ...]:
    """Returns the probability that the reply starts with each option, or () if the server does not tell.

    A server lists the likeliest tokens only along the reply that it wrote. So an option gets the
    probability of every listed start that leads to it and to no other, and 0 if none was listed.
    """
    given = as_object(first_object(body.get("choices")).get("logprobs")).get("content")
    steps = [as_object(step) for step in given] if isinstance(given, list) else []
    tokens = [str(step.get("token", "")).translate(_SPACE_MARKS) for step in steps]
    whole, answer = "".join(tokens), text.translate(_SPACE_MARKS).strip()
    if not answer or (start := whole.rfind(answer)) < 0:  # reasoning may come before it
        return ()
    wanted, reply = [_plain(option).rstrip() for option in options], _plain(answer)
    # Where the written reply leads is known, so "The" does not count for "Thebes".
    starts = [index for index, option in enumerate(wanted) if _starts_with(reply, option)]
    own = sorted(starts, key=lambda index: len(wanted[index]))[-1:]
    found, written, so_far, at = [0.0] * len(options), "", 1.0, 0
    for token, step in zip(tokens, steps, strict=True):
        if (at := at + len(token)) <= start:
            continue
        listed = _listed_tokens(step)
        if token not in listed or len(listed) < 2:
            return ()
        for other in listed.keys() - {token}:
            if len(reached := _leads_to(wanted, _plain(written + other))) == 1:
                found[reached[0]] += so_far * listed[other]
        written, so_far = written + token, so_far * listed[token]
        if _leads_to(wanted, _plain(written)) in ([], own):
            break
    for index in own:
        found[index] += so_far
    return tuple(found) if own or sum(found) >= _MIN_SHARE else ()


def _listed_tokens(step: dict[str, Any]) -> dict[str, float]:
    others = step.get("top_logprobs")
    entries = [*map(as_object, others if isinstance(others, list) else ()), step]
    return {
        str(entry.get("token", "")).translate(_SPACE_MARKS): math.exp(min(0, entry["logprob"]))
        for entry in entries
        if isinstance(entry.get("logprob"), int | float) and not math.isnan(entry["logprob"])
    }


def _plain(text: str) -> str:
    return text.translate(_SPACE_MARKS).lstrip(_DECORATION).casefold()


def _starts_with(text: str, option: str) -> bool:
    return text.startswith(option) and not text[len(option) :][:1].isalnum()


def _leads_to(options: Sequence[str], start: str) -> list[int]:
    return [
        at for at, option in enumerate(options) if option.startswith(start) or _starts_with(start, option)
    ]


def starts_with_option(options: Sequence[str], text: str) -> bool:
    return any(_starts_with(_plain(text), _plain(option).rstrip()) for option in options)


def choose(options: Sequence[str], text: str, probabilities: Sequence[float]) -> tuple[Answer, bool]:
    """Returns the choice, and whether the probabilities made it.

    They describe the start of the reply. One that explains first and then names an option is taken at
    its word, and so is one that starts with an option and then settles on another.
    """
    said = parse_choice(options, text)
    is_explained = said.text in options and not starts_with_option([said.text or ""], text)
    if not probabilities or is_explained:
        return said, False
    scores = tuple(map(math.log, probabilities)) if all(probabilities) else ()
    return Answer(options[probabilities.index(max(probabilities))], scores), True


def parse_choice(options: Sequence[str], text: str) -> Answer:
    """Returns the one option that a reply names. Naming none or several is wrong, and is still scored.

    An explanation may name others, so a marked answer counts first, then a bare line, then the first line.
    """
    plain = text.replace("’", "'")
    first, *rest = plain.strip().splitlines() or [""]
    marked = ["".join(groups) for groups in _ANSWER_MARK.findall(plain)][-1:]
    bare = [line for line in (first, *rest[-1:]) if _is_bare_option(options, line)]
    if len(bare) == 1 and any(_is_bare_option(options, line) for line in rest[:-1]):
        bare = []  # the end of a list
    for part in (*marked, "\n".join(bare), first if len(bare) < 2 else "", plain):
        if len(found := _named_options(options, part)) == 1:
            return Answer(found.pop())
    return Answer(text)


def _is_bare_option(options: Sequence[str], line: str) -> bool:
    def letters(text: str) -> str:
        return re.sub(r"\W", "", text).casefold()

    return bool(letters(line)) and letters(line) in map(letters, options)


def _named_options(options: Sequence[str], text: str) -> set[str]:
    named = set()
    # Longest first, so that "York" is not also found in "New York".
    for option in sorted(options, key=len, reverse=True):
        for spelling in dict.fromkeys([option.strip(), option.strip().replace("don't", "do not")]):
            pattern = whole_value_pattern(spelling)
            if any(not _NEGATED.search(text[: match.start()]) for match in pattern.finditer(text)):
                named.add(option)
            text = pattern.sub(" ", text)
    return named
