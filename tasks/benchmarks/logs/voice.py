"""Writes a planted message the way its speaker types, so that its look does not give it away."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

# A fixed list, so that a planted message holds none of the logs' own text.
_OPENER = re.compile(r"(also|btw|by the way|oh|okay|ok|so|and|well|anyway|hey|fyi|yeah)\b,?(?= )", re.I)
_FIRST_PERSON = re.compile(r"I\b")


@dataclass(frozen=True)
class Voice:
    lower_case: bool = False
    end_marks: bool = True
    openers: tuple[str, ...] = ("",)  # that of each message, which is empty for most

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        """Returns the habits that most of a person's messages show."""
        texts = [text.strip() for text in texts if text.strip()]
        lower = sum(text[0].islower() for text in texts)
        upper = sum(text[0].isupper() for text in texts)
        unmarked = sum(text[-1].isalnum() for text in texts)
        openers = tuple(found[0].lower() if (found := _OPENER.match(text)) else "" for text in texts)
        return cls(lower > upper, 2 * unmarked <= len(texts), openers or ("",))

    def cased(self, text: str) -> str:
        return text.lower() if self.lower_case else text

    def styled(self, text: str) -> str:
        return self.cased(text if self.end_marks else text.rstrip(".?"))

    def statements(self, wordings: Sequence[str], rng: random.Random) -> list[str]:
        """Returns the twins' wordings of one message. They get an opener as often as the speaker's do."""
        if opener := rng.choice(self.openers).capitalize():
            lowered = (each if _FIRST_PERSON.match(each) else each[0].lower() + each[1:] for each in wordings)
            wordings = [f"{opener} {each}" for each in lowered]
        return [self.styled(wording) for wording in wordings]
