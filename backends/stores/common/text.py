"""Splits, compresses and truncates text. The word lists are English."""

import re
import textwrap
from bisect import bisect_right

import regex

from memhorizon.core.store import Services
from memhorizon.core.text.sentences import split_sentences
from memhorizon.core.text.words import split_words

_STOP_WORDS = {"a", "an", "the", "of", "for", "to", "in", "at", "on", "as", "s"}
_STOP_WORDS |= {"is", "are", "am", "was", "were", "be", "been", "has", "have", "had"}
# Not the "am" of "9 am", nor the end of "plan-a".
_DISPENSABLE = re.compile(r"(?<!\S)(?:a|an|the|is|are|(?<!\d )am|of|very|really|just|quite) +", re.I)
_LAST_PAUSE = regex.compile(r".*[\s[\p{Terminal_Punctuation}--\p{ASCII}]]", regex.S | regex.V1)
_CHARACTER = regex.compile(r"\X")


def split_if_long(text: str, max_chars: int) -> list[str]:
    """Returns a text that fits as it is, where `split_chunks` would split it into sentences."""
    return split_chunks(text, max_chars) if len(text) > max_chars else [text]


def split_chunks(text: str, max_chars: int) -> list[str]:
    """Returns the sentences, with each longer one cut into several chunks."""
    return [part for sentence in split_sentences(text) for part in _wrap(sentence.strip(), max_chars)]


def _wrap(sentence: str, max_chars: int) -> list[str]:
    if 0 < len(sentence) <= max_chars and sentence.isprintable():  # most are, and textwrap is slow
        return [sentence]
    if sentence.isascii():
        return textwrap.wrap(sentence, max_chars)
    parts, start = [], 0
    while len(sentence) - start > max_chars:
        piece = sentence[start : start + max_chars]
        if found := _LAST_PAUSE.match(piece):
            length = found.end()
        else:  # a letter stays with its marks
            last_character = _CHARACTER.findall(sentence[start : start + max_chars + 1])[-1]
            length = max_chars + 1 - len(last_character) or max_chars
        parts.append(piece[:length].strip())
        start += length
    return [*filter(None, [*parts, sentence[start:].strip()])]


def content_words(text: str) -> list[str]:
    return [word for word in split_words(text) if word not in _STOP_WORDS]


def compress_text(text: str) -> str:
    """Drops the words that say least. Negations, numbers and names stay."""
    return _DISPENSABLE.sub(lambda found: found[0] if found.start() and found[0][0].isupper() else "", text)


def truncate_to_tokens(text: str, tokens: int, services: Services) -> str:
    """Returns the longest prefix that fits in a note of so many tokens."""
    end = bisect_right(range(1, len(text) + 1), tokens, key=lambda end: services.count(text[:end]))
    while end and services.count(text[:end]) > tokens:  # a longer text can take fewer tokens
        end -= 1
    return text[:end]
