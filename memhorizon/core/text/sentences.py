"""Finds sentences in prose of any script."""

from itertools import pairwise

import regex

# These come before a name or a phrase, so their full stop ends no sentence. Nor does an initial's,
# unless a word follows that is no name, as in "I live in the U.S. My sister does not."
_OPENER = r"I|My|We|Our|You|Your|He|His|She|Her|They|Their|It|The|This|That|There|Then|But|Do|Can|What|How"
_TITLE = r"Mrs?|Ms|Mx|Dr|Dra|Prof|Rev|Capt|Sgt|Gen|Sen|Gov|St|Mt|Ft|Mme|Mlle|Sra|Hr|vs|cf|e\.g|i\.e|z\.B"
_INITIAL = r"(?<!\d ?|[°'’-])[\p{Lu}--I]|[\p{Cyrillic}\p{Arabic}]"
_ABBREVIATION = rf"{_TITLE}|{_INITIAL}|ул|им|проф|डॉ|श्री"
# These can also come last, so they end a sentence unless a small letter or a number follows.
_MAY_BE_LAST = (
    r"(?i:[ap]\.m|etc|approx|ca|Jr|Sr|Inc|Ltd|Corp|Co|Ave|Rd|Blvd|Apt|Str|Nr|Dept|Vol|oz|lbs?|hrs?|mins?|ft"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)|No"
)
_FULL_STOP = (
    rf"\.(?<!\b(?:{_ABBREVIATION})\.)(?!(?<=\b(?:{_MAY_BE_LAST})\.) +[\p{{Ll}}\p{{Sc}}\d])"
    rf"|\.(?<=\b(?:St|\p{{Lu}})\.)(?= +(?:{_OPENER})\b(?!\.))"
)
_STOP = r"[\p{Sentence_Terminal}--[.!?\N{FULLWIDTH FULL STOP}]]"  # these need no space after them
_CLOSER = r"""["'”’)»」』\N{FULLWIDTH RIGHT PARENTHESIS}]"""
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
_ENDS = (
    rf"(?:{_FULL_STOP}|[!?\N{{GREEK QUESTION MARK}}]){_CLOSER}*(?=\s)",
    rf"(?:{_STOP}|[!?\N{{FULLWIDTH FULL STOP}}](?<={_UNSPACED}.))[{_STOP}!?]*{_CLOSER}*",
    # Thai ends a sentence with a space, but puts spaces around names too, so both sides must be long.
    r"(?= +\p{Thai}{16})(?<=\p{Thai}{16})|(?= )(?<=ครับ|ค่ะ|นะคะ)",
    r"(?=\n)",
)
_END = regex.compile("|".join(_ENDS), regex.V1)
_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}", "\N{GREEK QUESTION MARK}")


def split_sentences(text: str) -> list[str]:
    """Returns pieces that join to `text` again. White space goes with the sentence after it."""
    cuts = [0, *(match.end() for match in _END.finditer(text)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts) if end > start]


def drop_unfinished(text: str) -> str:
    """Returns a text that was cut off, up to the end of its last whole sentence or line.

    A last full stop after a digit ends nothing, since "3." may have been "3.5".
    """
    ended = text + " " if not regex.search(r"\d\.\Z", text) else text
    return text[: max((match.end() for match in _END.finditer(ended)), default=0)]


def is_question(sentence: str) -> bool:
    return sentence.rstrip().endswith(_QUESTION_MARKS)
