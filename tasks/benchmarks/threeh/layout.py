"""Decides at which token each statement starts and each question is asked.

The stream is cut into slots, with one statement in each. A question at grid distance D is asked D tokens
after the start of its fact's slot. The fact starts `margin` tokens plus the question's length into its slot,
which makes its true distance D - margin.
"""

import math
import random
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace

from memhorizon.core.errors import require
from memhorizon.tasks.benchmarks.threeh.corpus import Corpus
from memhorizon.tasks.benchmarks.threeh.items import Item, Statement


@dataclass(frozen=True)
class Line:
    """A statement at its place in the stream."""

    start: int
    statement: Statement
    fact: int | None  # the probed fact that it belongs to
    target: bool

    @property
    def end(self) -> int:
        return self.start + self.statement.tokens


@dataclass(frozen=True)
class Ask:
    """A question at its place in the stream."""

    position: int
    fact: int
    item: Item
    condition: str
    distance: float
    distance_tokens: int


@dataclass(frozen=True)
class Stream:
    """A stream and its twin, which have the same text and questions and other values."""

    lines: tuple[Line, ...]
    asks: tuple[Ask, ...]
    sentences: tuple[str, ...]

    @property
    def length(self) -> int:
        return self.asks[-1].position


class Layout:
    def __init__(self, unit: int, step: int, margin: int, background: Callable[[], Item] | None) -> None:
        self.lines: list[Line] = []
        self.asks: list[Ask] = []
        self._spread: list[Line] = []  # they lie outside the slots
        self._unit = unit
        self._step = step
        self._margin = margin
        self._background = background
        self._slot = step  # where the next free slot starts

    def skip_to(self, position: int, empty: int = 0) -> None:
        """Fills the slots before `position` with facts that nobody asks for, to keep their density even.

        The first `empty` of those slots get no fact.
        """
        free = max(0, math.ceil((position - self._slot) / self._step))
        self._slot += self._step * (min(empty, free) if self._background else free)
        while self._background and self._slot < position:
            item = self._background()
            for index in range(len(item.statements)):
                if self._slot < position:
                    self._put(item, index, None)

    def place(self, fact: int, item: Item) -> tuple[int, Line]:
        """Adds what a probed item has in slots. Returns the start of its target's slot, and the target."""
        count = item.target + 1 if item.is_spread else len(item.statements)
        return [self._put(item, index, fact) for index in range(count)][item.target]

    def ask_after(self, fact: int, item: Item, condition: str, distance: float) -> None:
        """Adds a probed item, with its question at that distance."""
        slot, target = self.place(fact, item)
        spread = item.statements[item.target + 1 :] if item.is_spread else ()
        tokens, spread_tokens = round(distance * self._unit), sum(each.tokens for each in spread)
        needed = target.statement.tokens + spread_tokens + item.question_tokens
        facts = f"the {len(spread) + 1} facts of {condition} and their" if spread else "a fact and its"
        require(
            needed <= tokens,
            f"distances: {distance:g} is {tokens} tokens, but {facts} question take {needed}; "
            "drop that distance, or raise the window or distance_unit",
        )
        position = max(slot + tokens, target.end + spread_tokens)
        gap, end = (position - target.end - spread_tokens) // (len(spread) + 1), target.end
        for statement in spread:
            self._spread.append(Line(end + gap, statement, fact, target=False))
            end = self._spread[-1].end
        self.asks.append(Ask(position, fact, item, condition, distance, tokens))

    def finish(self, corpus: Corpus, rng: random.Random, track: str) -> Stream:
        """Returns the stream with its filler text. A question that would split a line comes before it."""
        self.skip_to(max(ask.position for ask in self.asks))
        # Only background can be in the way, since an item that spreads is alone in its stream.
        clear = [a for a in self.lines if not any(a.start < b.end and b.start < a.end for b in self._spread)]
        self.lines = sorted([*clear, *self._spread], key=lambda line: line.start)
        asks = [replace(ask, position=self._between_lines(ask.position)) for ask in self.asks]
        asks.sort(key=lambda ask: ask.position)
        end = asks[-1].position
        (sentences,) = corpus.passages(rng, end, 1, track)
        return Stream(tuple(line for line in self.lines if line.end <= end), tuple(asks), sentences)

    def _between_lines(self, position: int) -> int:
        before = bisect_right(self.lines, position, key=lambda line: line.start)
        return self.lines[before - 1].start if before and position < self.lines[before - 1].end else position

    def _put(self, item: Item, index: int, fact: int | None) -> tuple[int, Line]:
        offset = self._margin + item.question_tokens
        while self.lines and self._slot + offset < self.lines[-1].end:
            self._slot += self._step
        slot, self._slot = self._slot, self._slot + self._step
        self.lines.append(Line(slot + offset, item.statements[index], fact, index == item.target))
        return slot, self.lines[-1]
