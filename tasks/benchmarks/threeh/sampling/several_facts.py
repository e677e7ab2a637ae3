"""The samplers of the conditions in which the answer takes several statements, far apart."""

from dataclasses import replace
from functools import partial

from memhorizon.tasks.benchmarks.threeh.items import Item, Role, Statement
from memhorizon.tasks.benchmarks.threeh.sampling.base import ItemSampler, format_line
from memhorizon.tasks.benchmarks.threeh.templates import Template

_NUMBERS = ("zero", "one", "two", "three", "four")
_CHAINS: tuple[tuple[Role, Role], ...] = (("clue", "foil"), ("foil", "clue"))  # their roles in each twin


class MultiHop(ItemSampler):
    """The first link leads each twin into another of two chains, both of which are in both twins."""

    group = "multi_hop"
    most_in_stream = 1

    def probed(self, template: Template) -> Item:
        key, (first_link, *links) = self._take_name(), template.links
        people = self._take_names(2, partial(format_line, first_link, key))
        statements = [self._deciding(first_link, key, people)]
        for link in links:
            following = [self._take_name(), self._take_name()]
            statements += self._hop(link, people, following)
            people = following
        values = self._take_values(template, people[0], 2)
        statements += self._hop(template.fact, people, values)
        item = self._item(template, key, statements, statements[0], values, values)
        return replace(item, kind=f"{len(template.links) + 1} hops", is_spread=True)

    def background(self) -> Item:
        template, (key, other) = self.rng.choice(self.templates), self.rng.sample(self.names, 2)
        if self.rng.random() < 0.5:
            return self._unasked(template, key)
        link = self._in_both_twins(self.rng.choice(template.links), key, other)
        return self._item(template, key, [link], link, (), ())

    def _hop(self, wording: str, keys: list[str], values: list[str]) -> list[Statement]:
        chains = zip(keys, values, _CHAINS, strict=True)
        both = [self._twins(wording, [key] * 2, [value] * 2, roles) for key, value, roles in chains]
        return self.rng.sample(both, 2)


class Aggregate(ItemSampler):
    """A person has three or four facts in one wording. Distance runs from the one in which twins differ."""

    group = "aggregate"
    most_in_stream = 1

    def probed(self, template: Template) -> Item:
        return self._how_many(template) if template.kind == "count" else self._first_or_last(template)

    def _how_many(self, template: Template) -> Item:
        """In one twin, the first of the facts is about another person."""
        count = self.rng.choice((3, 4))
        subjects = self._take_names(2, lambda name: format_line(template.fact, name, "it"))
        key = self.rng.choice(subjects)
        value, *values = self._take_values(template, key, count)
        roles: list[Role | None] = ["clue" if subject == key else "foil" for subject in subjects]
        first = self._twins(template.fact, subjects, [value] * 2, roles)
        rest = [self._in_both_twins(template.fact, key, each, "clue") for each in values]
        expected = [_NUMBERS[count - (role == "foil")] for role in roles]
        return replace(self._item(template, key, [first, *rest], first, expected, expected), is_spread=True)

    def _first_or_last(self, template: Template) -> Item:
        key = self._take_name()
        values = self._take_values(template, key, 4)
        fact = self._deciding(template.fact, key, values)
        if template.kind == "order":
            later = [self._in_both_twins(template.fact, key, value, "foil") for value in values[2:]]
            return replace(
                self._item(template, key, [fact, *later], fact, values, values[:2]), is_spread=True
            )
        earlier = [self._in_both_twins(template.fact, key, value, "outdated") for value in values[2:]]
        item = self._item(template, key, [*earlier, fact], fact, values, values[:2])
        return replace(item, stale=tuple(f" {value}" for value in values[2:]))
