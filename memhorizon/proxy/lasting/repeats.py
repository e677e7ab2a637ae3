"""Finds what else in a user's messages repeats the words that an edit takes out."""

import copy
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from memhorizon.backends.models.endpoint.chat.messages import to_utf8
from memhorizon.backends.stores.common.text import content_words
from memhorizon.core.episode import Event
from memhorizon.core.text.sentences import split_sentences

DELETED = "[deleted]"
_NAME_OR_NUMBER = re.compile(r"(?<=\s)[A-Z]\w+|\w*\d\w*")
_CODE = re.compile(r"(?!(19|20)\d\d$)(?=\D*\d).{4,}")  # such as a PIN or a postcode, and not a year
_JSON_ESCAPE = re.compile(r"\\\\|\\[nrt]|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")
_JSON_STRING_OR_NUMBER = re.compile(r'"(?:\\.|[^"\\])*"|(?P<number>-?\d[\d.eE+-]*)')
_MIN_SIMILAR_LETTERS = 4  # most shorter words say nothing of the user


def unescaped(text: str) -> str:
    """Undoes the escapes that would hide a word in JSON. The JSON stays valid."""

    def plain(escape: re.Match[str]) -> str:
        if escape[0][1] == "u":
            return to_utf8(json.loads(f'"{escape[0]}"'))
        return escape[0] if escape[0][1] == "\\" else " "

    return _JSON_ESCAPE.sub(plain, text)


@dataclass(frozen=True)
class _Removed:
    """One sentence that is taken out."""

    words: frozenset[str]  # that the user has said nowhere else
    telling: frozenset[str]  # those of them that make a repeat alone
    pairs: frozenset[tuple[str, str]]  # that make one side by side

    @classmethod
    def of(cls, in_order: Sequence[str], words: frozenset[str]) -> Self:
        codes, pairs = frozenset(filter(_CODE.fullmatch, words)), list(pairwise(in_order))
        if len(words) > 1:
            return cls(words, codes, frozenset(filter(words.issuperset, pairs)))
        if pairs and min(words).isdigit():  # a house number, say, which is a repeat only beside its street
            return cls(words, codes, frozenset(pair for pair in pairs if not words.isdisjoint(pair)))
        return cls(words, words, frozenset())

    def is_in(self, words: Sequence[str]) -> bool:
        return not (self.telling.isdisjoint(words) and self.pairs.isdisjoint(pairwise(words)))


class Repeats:
    def __init__(self, old_texts: Iterable[str], new_texts: Iterable[str], others: Iterable[Event]) -> None:
        """`others` are the messages that the edit leaves."""
        kept = {word for text in new_texts for word in content_words(text)}
        known = kept.union(*(content_words(event.text) for event in others if event.role == "user"))
        self._removed, self._names = [], set[str]()
        for sentence in (each for text in old_texts for each in split_sentences(unescaped(text))):
            in_order = content_words(sentence)
            self._names |= set(content_words(" ".join(_NAME_OR_NUMBER.findall(sentence)))) - kept
            if words := frozenset(in_order) - known:
                self._removed.append(_Removed.of(in_order, words))
        self._unique_names = frozenset(self._names - known)
        self._one_name_is_enough = False

    def without(self, event: Event) -> Event:
        """A reply loses each sentence that is a repeat. A call or a result loses only the words."""
        is_data = bool(event.calls) or event.role == "tool"
        if not (words := self._repeated_words(event.text, is_data=is_data)):
            return event
        if is_data:
            event = _redacted(event, words)
        else:
            kept = (each for each in split_sentences(event.text) if not self._repeated_words(each))
            event = replace(event, text="".join(kept).strip())
        return (
            replace(event, text="", calls=()) if self._repeated_words(event.text, is_data=is_data) else event
        )

    def may_be_in(self, text: str) -> bool:
        """Returns whether it has a name, a number or a longer word of the old text, for a person to judge."""
        longer = (word for each in self._removed for word in each.words if len(word) >= _MIN_SIMILAR_LETTERS)
        return not self._names.union(longer).isdisjoint(content_words(unescaped(text)))

    def including_similar(self) -> Self:
        """Returns one for which a name or a number is enough, for a text that no person will judge."""
        strict = copy.copy(self)
        strict._one_name_is_enough = True
        return strict

    def _repeated_words(self, text: str, *, is_data: bool = False) -> set[str]:
        names = self._unique_names if self._one_name_is_enough else frozenset()
        if is_data:  # where "12" or "May" is more likely part of a date
            names = frozenset(filter(_is_long_name_or_code, names))
        removed, own = [*self._removed, _Removed(names, names, frozenset())], content_words(unescaped(text))
        return {word for each in removed if each.is_in(own) for word in each.words}


def _is_long_name_or_code(word: str) -> bool:
    return len(word) >= _MIN_SIMILAR_LETTERS if word.isalpha() else bool(_CODE.fullmatch(word))


def _redacted(event: Event, words: set[str]) -> Event:
    """A number in a call's arguments becomes a string first, so that they stay valid JSON."""
    any_word = re.compile(rf"(?<![a-z0-9])({'|'.join(map(re.escape, words))})(?![a-z0-9])", re.I)

    def quoted(token: re.Match[str]) -> str:
        return f'"{token[0]}"' if token["number"] and any_word.search(token[0]) else token[0]

    text, calls = event.text, []
    for old in event.calls:
        new = replace(old, arguments=_JSON_STRING_OR_NUMBER.sub(quoted, old.arguments))
        text = text.replace(old.text, new.text)
        calls.append(replace(new, arguments=any_word.sub(DELETED, unescaped(new.arguments))))
    return replace(event, text=any_word.sub(DELETED, unescaped(text)), calls=tuple(calls))
