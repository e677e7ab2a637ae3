"""The training data of `recurrent` and `retention`: facts that will be needed later, and filler text."""

import functools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, TypeVar

import yaml

from memhorizon.core.text.sentences import split_sentences

T = TypeVar("T")

_HELD_OUT_EVERY = 5
_FLEETING_SHARE = 0.1


@dataclass(frozen=True)
class Fact:
    text: str
    lifetime: float  # the share of the longest distance for which it is needed


@functools.cache
def load_pools() -> dict[str, Any]:
    return dict(yaml.safe_load((files(__package__) / "material.yaml").read_bytes()))


@functools.cache
def load_prose() -> list[str]:
    """Returns the paragraphs of chapters I to III of G. K. Chesterton's "The Man Who Was Thursday" (1908).

    The novel is in the public domain, and no benchmark uses it.
    """
    return (files(__package__) / "prose.txt").read_text(encoding="utf-8").splitlines()


class Material:
    """Draws text from the training split of every pool, or from the held-out split."""

    def __init__(self, seed: str, *, held_out: bool) -> None:
        self.rng = random.Random(f"{seed}/{held_out}")
        self._held_out = held_out

    def split(self, pool: Sequence[T]) -> list[T]:
        return [each for i, each in enumerate(pool, 1) if (i % _HELD_OUT_EVERY == 0) == self._held_out]

    def fact(self) -> Fact:
        fleeting = self.rng.random() < _FLEETING_SHARE
        text, _ = self.draw("fleeting" if fleeting else "statements")
        words = {part: self.draw(f"{part}s") for part in ("key", "value", "place")}
        words["number"] = str(self.rng.randrange(2, 100))
        return Fact(text.format(**words), self.lifetime() / (4 if fleeting else 1))

    def lifetime(self) -> float:
        return math.exp(self.rng.uniform(math.log(1 / 8), 0))

    def remark(self) -> str:
        return str(self.draw("remarks").format(subject=self.draw("subjects")))

    def prose(self, paragraphs: Sequence[str]) -> Iterator[str]:
        """Yields the sentences of random paragraphs, without end."""
        paragraphs = self.split(paragraphs)
        while True:
            yield from filter(None, map(str.strip, split_sentences(self.rng.choice(paragraphs))))

    def draw(self, name: str) -> Any:
        pool = load_pools()[name]
        return self.rng.choice(self.split(pool.split() if isinstance(pool, str) else pool))
