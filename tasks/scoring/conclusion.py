"""Finds what a long answer settles on. Its reasoning often names the right value and then drops it."""

import re

from memhorizon.tasks.scoring.words import normalised

_SHORT = 300  # characters
_HEADING = re.compile(
    r"^(?:step \d+\W+|\d+\. ?)?(?:[a-z]+ ){0,2}(?:answer|conclusion)(?: the question)? ?(?::|$)", re.M
)
_ITEM = re.compile(r"\s*(?:[-*•+]|\d+[.)]) ")
_ASIDE = re.compile(
    r"\(?(note|however|please|if you|let me know|i hope|keep in mind|it's worth|these|this (is|assumes))\b"
    r"|.*\b(i will|i can) (answer|rely)\b[^:]*$"
)
_DECLINES = re.compile(
    r"\b(?:(?:cannot|can't|can not|unable to|not possible to|impossible to|not able to) (?:be )?(?:\w+ly )?"
    r"(?:determin|answer|calculat|provid|tell|say|find|confirm|recall|identif|know)"
    r"|(?:don't|do not) (?:know|recall|remember|see any)"
    r"|(?:no|(?:not|n't)(?: \w+)? (?:any|enough|sufficient|that|the)|n't have|not have|insufficient)"
    r"(?! conflict| contradict| other| further)(?: \w+)? (?:information|mention|record|details|data|evidence)"
    r"|(?:not|n't|never) (?:been )?(?:\w+ly )?(?:mention|specif|stated?|provided|available|contain|tell|told)"
    r"|information (?:\w+ ){0,2}(?:not enough|insufficient)|unknown|no answer)".replace("n't", r"\w*n't")
)


def conclusion(answer: str) -> str:
    """The part after the last heading such as "Answer:", or else the last paragraph with its list."""
    text = "\n".join(re.sub(r"^\s*\* ", "- ", line) for line in answer.splitlines())
    text = "\n".join(line.strip() for line in normalised(text).splitlines())
    for heading in reversed(list(_HEADING.finditer(text))):
        if rest := text[heading.end() :].strip():
            text = rest
            break
    blocks = [block for block in re.split(r"\n\s*\n", text) if block]
    if len(text) <= _SHORT:
        return text
    first = len(blocks) - 1
    while first and (
        _ITEM.match(blocks[first]) or _ASIDE.match(blocks[first]) or blocks[first - 1].endswith(":")
    ):
        first -= 1
    return "\n".join(blocks[first:])


def declines(text: str) -> bool:
    """Whether normalised text says that the answer cannot be known."""
    return bool(_DECLINES.search(text))
