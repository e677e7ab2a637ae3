"""What a policy may know of a memory while the history is still being written. The word lists are English."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from memhorizon.backends.stores.common.ranking import Scores
from memhorizon.backends.stores.common.text import content_words
from memhorizon.backends.stores.retention.rules import Item
from memhorizon.core.text.sentences import is_question

_HALF_LIFE = 32  # of recency, in events
# Classes of words that mean the same whatever a history is about.
_WORD_CLASSES = {
    "first person": "i im ive we",
    "possessive": "my our",
    "second person": "you your u ur yours yourself",
    "time": "yesterday today tonight tomorrow ago last next recently since week weeks weekend month months "
    "year years morning evening night monday tuesday wednesday thursday friday saturday sunday january "
    "february march april june july august september october november december summer winter spring autumn",
    "past": "went got took had was bought made met saw found gave came did ran won lost left spent began "
    "grew sold paid wrote drove flew ate told brought taught",
    "courtesy": "hey hi hello thanks thank wow oh aw haha lol yeah yes yep ok okay sure sorry congrats bye "
    "glad great cool awesome amazing nice good sounds hope agree totally definitely appreciate luck",
    "vague": "it that this things thing stuff something everyone all so such much really think know feel "
    "guess",
    "warning": "must never ever always forbidden important urgent emergency deadline careful warning "
    "danger dangerous unsafe severe allergy allergic medication dose confidential password remember forget "
    "limit",
}
_CLASSES = [frozenset(words.split()) for words in _WORD_CLASSES.values()]
_OTHER_FUNCTION_WORDS = (
    "and but or if with from by about like just can could would will should do does don t m ve ll re d "
    "not no me us they them he she his her their there here what when where who how why which some any "
    "more too very also even out up get go going"
)
_FUNCTION_WORDS = frozenset(_OTHER_FUNCTION_WORDS.split()).union(*_CLASSES)
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{Ll}")
# Neither the first word, nor the name by which a listener is addressed, as in "Thanks, Ann".
_INNER_NAME = regex.compile(r"(?<=[^,.!?] \"?)(?<!^\w+ )\p{Lu}\p{Ll}")
_DIGIT = regex.compile(r"\d")

# A policy reads as many of these as it has inputs, so a new feature goes at the end.
FEATURES = (
    *("recency", "size", "not the assistant's", "overlap", "rarity", "question", "names", "digits"),
    *("running text", "topic words", "inner names", "ends in -ed", "exclamation", *_WORD_CLASSES),
)


class Parsed(NamedTuple):
    words: frozenset[str]
    row: tuple[float, ...]  # its features, with 0 for those that change over time


def parse(text: str, role: str | None) -> Parsed:
    words = frozenset(content_words(text))
    topic_words = words - _FUNCTION_WORDS
    row = (
        *(0, math.log1p(len(text)) / 6, role != "assistant", 0, 0, is_question(text)),
        min(1, len(_CAPITALISED.findall(text)) / max(2, len(words)) * 2),
        bool(_DIGIT.search(text)),
        role is None,
        math.log1p(len(topic_words)) / 3,
        min(2, len(_INNER_NAME.findall(text))) / 2,
        any(len(word) > 4 and word.endswith("ed") for word in topic_words),
        text.endswith("!"),
        *[min(2, len(words & members)) / 2 for members in _CLASSES],
    )
    return Parsed(words, row)


def features(items: Sequence[Item], events: int, asked: str, parsed: Sequence[Parsed] = ()) -> Scores:
    """Returns [items, features], each from 0 to about 1. `asked` holds the latest questions' words."""
    parsed = parsed or [parse(item.text, item.role) for item in items]
    counts, wanted = Counter(word for each in parsed for word in each.words), set(asked.split())
    rows = np.array([each.row for each in parsed], dtype=np.float64).reshape(len(items), len(FEATURES))
    rows[:, 0] = [_HALF_LIFE / (_HALF_LIFE + events - item.event_number) for item in items]
    rows[:, 3] = [len(words & wanted) / max(1, len(words)) for words, _ in parsed]
    rows[:, 4] = [math.fsum([1 / counts[word] for word in words]) / max(1, len(words)) for words, _ in parsed]
    return rows
