"""What the samplers of all conditions share: a stream's free names and words, and twin statements."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from memhorizon.core.engine import Tokenizer
from memhorizon.core.errors import require
from memhorizon.tasks.benchmarks.threeh.items import Item, Role, Statement
from memhorizon.tasks.benchmarks.threeh.templates import Template
from memhorizon.tasks.benchmarks.twins import same_length


@dataclass
class ItemSampler(ABC):
    """Draws a stream's items. No other item uses a probed item's names, or its options from `words`.

    The probed items must come first, and the background shares the names and words that are left.
    """

    group: ClassVar[str] = "access"  # of its templates
    statements: ClassVar[int] = 1  # of an item, apart from a template's `earlier`
    most_in_stream: ClassVar[int] = 48  # probed items, which the vocabulary limits

    rng: random.Random
    tokenizer: Tokenizer
    templates: Sequence[Template]
    names: list[str]
    words: list[str]

    @abstractmethod
    def probed(self, template: Template) -> Item: ...

    def background(self) -> Item:
        """Draws a fact that nobody asks for, and that is the same in both twins."""
        template = self.rng.choice(self.templates)
        return self._unasked(template, self.rng.choice(self.names))

    def _unasked(self, template: Template, key: str) -> Item:
        wordings = filter(None, [template.earlier, template.fact])
        values = self.rng.sample(self._values(template), 2)
        statements = [self._in_both_twins(wording, key, values.pop()) for wording in wordings]
        return self._item(template, key, statements, statements[-1], (), ())

    def _item(
        self,
        template: Template,
        key: str,
        statements: Sequence[Statement],
        target: Statement,
        options: Sequence[str],
        expected: Sequence[str],
    ) -> Item:
        question = template.question.format(key=key)
        return Item(
            template=template.name,
            kind=template.kind,
            statements=tuple(statements),
            target=statements.index(target),
            question=question,
            question_tokens=self._count(question),
            options=tuple(f" {option}" for option in self.rng.sample(options, len(options))),
            expected=tuple(f" {option}" for option in expected),
        )

    def _values(self, template: Template) -> list[str]:
        """Returns the values that a template can still take. No built-in word makes "a apple"."""
        after_a = " a {value}" in template.fact
        return list(template.table or (word for word in self.words if not (after_a and word[0] in "aeiou")))

    def _take_name(self) -> str:
        return self.names.pop(self.rng.randrange(len(self.names)))

    def _take_names(self, count: int, line: Callable[[str], str]) -> list[str]:
        """Takes names whose lines have one token length."""
        taken = self._same_length(self.names, count, line)
        self.names = [name for name in self.names if name not in taken]
        return taken

    def _take_values(self, template: Template, key: str, count: int) -> list[str]:
        """Takes values, of which the first two are the twins'. Those that are options have one length."""
        pool, line = self._values(template), partial(format_line, template.fact, key)
        values = self._same_length(pool, 2 if template.implies else count, line)
        values += self.rng.sample([value for value in pool if value not in values], count - len(values))
        self.words = [word for word in self.words if template.table or word not in values]
        return values

    def _same_length(self, pool: Iterable[str], count: int, line: Callable[[str], str]) -> list[str]:
        values = list(pool)
        self.rng.shuffle(values)
        chosen = same_length(self.rng, values, count, lambda value: self._count(line(value)))
        require(
            chosen,
            f"twins need {count} lines like {line(values[0])!r} of one length, and this tokenizer "
            "gives none; give the template more values",
        )
        return chosen

    def _twins(
        self, wording: str, keys: Sequence[str], values: Sequence[str], roles: Sequence[Role | None]
    ) -> Statement:
        texts = tuple(format_line(wording, *pair) for pair in zip(keys, values, strict=True))
        return Statement(texts, self._count(texts[0]), tuple(roles), tuple(values))

    def _in_both_twins(self, wording: str, key: str, value: str, role: Role | None = None) -> Statement:
        return self._twins(wording, [key] * 2, [value] * 2, [role] * 2)

    def _deciding(self, wording: str, key: str, values: Sequence[str]) -> Statement:
        """Returns the clue that gives each twin its own one of the first two values."""
        return self._twins(wording, [key] * 2, values[:2], ["clue", "clue"])

    def _count(self, text: str) -> int:
        return len(self.tokenizer.encode(text))


def format_line(wording: str, key: str, value: str) -> str:
    return wording.format(key=key, value=value) + "\n"
