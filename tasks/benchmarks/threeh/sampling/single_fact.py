"""The samplers of the conditions in which one statement gives the answer."""

from dataclasses import dataclass, field, replace
from itertools import product

from memhorizon.tasks.benchmarks.threeh.items import ABSTAIN, Item, Role
from memhorizon.tasks.benchmarks.threeh.sampling.base import ItemSampler, format_line
from memhorizon.tasks.benchmarks.threeh.templates import Template, vocabulary

FACTS_PER_PERSON = 6
MAX_LOAD = 1500  # there are not many more full names


class Plain(ItemSampler):
    """A fact about a person, after any earlier statement that it overrides."""

    def probed(self, template: Template) -> Item:
        return self._about(template, self._take_name())

    def _about(self, template: Template, key: str) -> Item:
        values = self._take_values(template, key, 3 if template.implies else 4)
        options = [template.table[value] if template.table else value for value in values]
        fact = self._deciding(template.fact, key, values)
        if not template.earlier:
            return self._item(template, key, [fact], fact, options, options[:2])
        earlier = self._in_both_twins(template.earlier, key, values[2], "outdated")
        item = self._item(template, key, [earlier, fact], fact, options, options[:2])
        return replace(item, stale=(f" {options[2]}",))


class Overwritten(Plain):
    group = "overwritten"


class Utility(Plain):
    group = "utility"


class Similar(ItemSampler):
    """Two more people with the same first name have the other options."""

    statements = 3

    def probed(self, template: Template) -> Item:
        key, *others = self._namesakes(self._take_name())
        values = self._take_values(template, key, 4)
        fact = self._deciding(template.fact, key, values)
        rest = [self._in_both_twins(template.fact, *pair) for pair in zip(others, values[2:], strict=True)]
        return self._item(template, key, self.rng.sample([fact, *rest], 3), fact, values, values[:2])

    def background(self) -> Item:
        template = self.rng.choice(self.templates)
        items = [self._unasked(template, key) for key in self._namesakes(self.rng.choice(self.names))]
        return replace(items[0], statements=tuple(item.statements[0] for item in items))

    def _namesakes(self, name: str) -> list[str]:
        return [f"{name} {surname}" for surname in self.rng.sample(vocabulary().surnames, 3)]


class Absent(ItemSampler):
    """One twin states the fact of another person, so always abstaining never gets both twins right."""

    def probed(self, template: Template) -> Item:
        subjects = self._take_names(2, lambda name: format_line(template.fact, name, "it"))
        key, unknown = self.rng.choice(subjects), ABSTAIN.strip()
        values = self._take_values(template, key, 3)
        roles: list[Role | None] = ["clue" if subject == key else None for subject in subjects]
        fact = self._twins(template.fact, subjects, [values[0]] * 2, roles)
        expected = [values[0] if role else unknown for role in roles]
        return self._item(template, key, [fact], fact, [*values, unknown], expected)


@dataclass
class Paraphrase(Plain):
    """Each person has several facts, so that a search for the name alone does not single one out."""

    group = "paraphrase"

    _person: str = ""
    _untold: list[Template] = field(default_factory=list)  # that the person has no fact of yet
    _told: int = 0

    def probed(self, template: Template) -> Item:
        if template not in self._untold:
            self._start_person(self._take_name())
        self._tell(template)
        return self._about(template, self._person)

    def background(self) -> Item:
        if not self._untold:
            self._start_person(self.rng.choice(self.names))
        self._tell(template := self.rng.choice(self._untold))
        return self._unasked(template, self._person)

    def _start_person(self, name: str) -> None:
        self._person, self._untold, self._told = name, list(self.templates), 0

    def _tell(self, template: Template) -> None:
        self._told += 1
        self._untold.remove(template)
        if self._told == FACTS_PER_PERSON:
            self._untold = []


@dataclass
class Implicit(ItemSampler):
    """The question asks who, by a word that follows from one in the fact.

    The twins swap two names between the fact and a foil, so remembering which names occurred does not help.
    The foil is the older, or a window that had lost the fact could still answer by elimination. A statement
    before them and one after are the same in both twins, so the first or last name is no help either.
    """

    group = "implicit"
    statements = 3
    most_in_stream = 1

    _asked: str = ""  # the question's word, which only the fact implies

    def probed(self, template: Template) -> Item:
        (cue, self._asked), *others = self.rng.sample(list((template.table or {}).items()), 4)
        names = self._take_names(2, lambda name: format_line(template.fact, cue, name))
        fact = self._deciding(template.fact, cue, names)
        foil = self._twins(template.fact, [others[0][0]] * 2, names[::-1], ["foil", "foil"])
        first, last = (
            self._in_both_twins(template.fact, other, name, "foil")
            for (other, _), name in zip(others[1:], self.rng.sample(names, 2), strict=True)
        )
        item = self._item(template, self._asked, [first, foil, fact, last], fact, names, names)
        return replace(item, is_spread=True)

    def background(self) -> Item:
        template = self.rng.choice(self.templates)
        cue, implied = self.rng.choice(
            [row for row in (template.table or {}).items() if row[1] != self._asked]
        )
        fact = self._in_both_twins(template.fact, cue, self.rng.choice(self.names))
        return self._item(template, implied, [fact], fact, (), ())


@dataclass
class Load(ItemSampler):
    """So many facts about other people lie between the fact and its question. There is no background.

    Four of them state the options, so remembering which words occurred does not help.
    """

    most_in_stream = 1

    competitors: int = 0

    def probed(self, template: Template) -> Item:
        surnames = vocabulary().surnames
        key = f"{self._take_name()} {self.rng.choice(surnames)}"
        values = self._take_values(template, key, 4)
        fact = self._deciding(template.fact, key, values)
        others = self.rng.sample([*map(" ".join, product(self.names, surnames))], self.competitors)
        rest = [self._in_both_twins(template.fact, *pair) for pair in zip(others, values[::-1], strict=False)]
        rest += [self._unasked(self.rng.choice(self.templates), other).statements[0] for other in others[4:]]
        self.rng.shuffle(rest)
        return replace(self._item(template, key, [fact, *rest], fact, values, values[:2]), is_spread=True)
