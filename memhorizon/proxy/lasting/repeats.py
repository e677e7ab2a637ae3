"""Finds what else in a user's messages repeats the words that an edit takes out."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

from memhorizon.backends.stores.common.text import content_words
from memhorizon.core.episode import Event
from memhorizon.core.text.sentences import split_sentences

DELETED = "[deleted]"
_NAME_OR_NUMBER = re.compile(r"(?<=\s)[A-Z]\w+|\w*\d\w*")
_CODE = re.compile(r"(?!(19|20)\d\d$)(?=\D*\d).{4,}")  # such as a PIN or a postcode, and not a year


@dataclass(frozen=True)
class _Removed:
    """One sentence that is taken out."""

    words: frozenset[str]  # that the user has said nowhere else
    pairs: frozenset[tuple[str, str]]  # of such words that stood side by side

    def is_in(self, text: str) -> bool:
        own = content_words(text)
        telling = self.words if len(self.words) == 1 else set(filter(_CODE.fullmatch, self.words))
        return not (telling.isdisjoint(own) and self.pairs.isdisjoint(pairwise(own)))


class Repeats:
    def __init__(self, old_texts: Iterable[str], new_texts: Iterable[str], others: Iterable[Event]) -> None:
        """`others` are the messages that the edit leaves."""
        kept = {word for text in new_texts for word in content_words(text)}
        known = kept.union(*(content_words(event.text) for event in others if event.role == "user"))
        self._removed, self._names = [], set[str]()
        for sentence in (each for text in old_texts for each in split_sentences(text)):
            in_order = content_words(sentence)
            self._names |= set(content_words(" ".join(_NAME_OR_NUMBER.findall(sentence)))) - kept
            if words := frozenset(in_order) - known:
                self._removed.append(_Removed(words, frozenset(filter(words.issuperset, pairwise(in_order)))))

    def without(self, event: Event) -> Event:
        """A reply loses each sentence that is a repeat. A call or a result loses only the words."""
        if not (words := self._repeated_words(event.text)):
            return event
        if event.calls or event.role == "tool":
            any_word = re.compile(rf"(?<![a-z0-9])({'|'.join(map(re.escape, words))})(?![a-z0-9])", re.I)
            calls = tuple(
                replace(call, arguments=any_word.sub(DELETED, call.arguments)) for call in event.calls
            )
            event = replace(event, text=any_word.sub(DELETED, event.text), calls=calls)
        else:
            kept = (each for each in split_sentences(event.text) if not self._repeated_words(each))
            event = replace(event, text="".join(kept).strip())
        return replace(event, text="", calls=()) if self._repeated_words(event.text) else event

    def may_be_in(self, text: str) -> bool:
        """Returns whether it has a name or a number of the old text, which is for a person to judge."""
        return not self._names.isdisjoint(content_words(text))

    def _repeated_words(self, text: str) -> set[str]:
        return {word for each in self._removed if each.is_in(text) for word in each.words}
