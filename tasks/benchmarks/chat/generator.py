"""Writes facts into a dated chat history and its twin, which differs only in the facts and the months."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Literal, TypeAlias, TypeVar

from memhorizon.core.benchmark import BenchmarkSetup
from memhorizon.core.errors import require
from memhorizon.tasks.benchmarks.chat.smalltalk import smalltalk
from memhorizon.tasks.benchmarks.sharding import split_evenly
from memhorizon.tasks.benchmarks.threeh.templates import vocabulary
from memhorizon.tasks.benchmarks.twins import draw_values
from memhorizon.tasks.datasets.history import Conversation, Message, Place

T = TypeVar("T")
# In `paraphrase`, a question shares no content word with its evidence but the person's name.
Condition: TypeAlias = Literal["plain", "paraphrase"]
Wordings: TypeAlias = Literal["held_out", "development"]  # nothing is trained or tuned on the first

_FACTS_PER_HISTORY = 20  # each takes up to six names, which no other fact of the history uses
_RECURRING_PEOPLE = 2
_MIN_EXCHANGE_TOKENS = 16
_MAX_OPENING_TOKENS = 10**7
_MAX_TOKENS = 2 * 10**8  # in all the histories of one benchmark and seed
_REPLIES = ("Noted.", "Got it.", "Good to know.", "All right.", "I see.")


class Line:
    """A user's message in both twins. A slot takes one string for both, or a sequence indexed by twin."""

    def __init__(
        self, template: str, *, new_session: bool = False, dated: bool = False, **slots: str | Sequence[str]
    ) -> None:
        self.new_session = new_session or dated  # whether it starts a conversation, in a new month
        self.dated = dated  # whether its month is asked for, so that no other message may give that away
        self.texts = [
            template.format(**{name: v if isinstance(v, str) else v[twin] for name, v in slots.items()})
            for twin in (0, 1)
        ]


class TwinGenerator:
    """The random draws for one pair of twin histories, which hold the facts with these `numbers`."""

    def __init__(self, setup: BenchmarkSetup, benchmark: str, numbers: Sequence[int]) -> None:
        self.setup = setup
        self.numbers = numbers
        self.rng = random.Random(f"{setup.seed}/{benchmark}/{numbers[0]}")
        self.names = list(vocabulary().names)  # those not yet used
        self._people: list[str] = []
        self._topics: dict[str, set[str]] = defaultdict(set)  # by person

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self.rng.sample(items, len(items))

    def draw(self, pool: Sequence[str], count: int) -> list[str]:
        return draw_values(self.rng, pool, count, self.setup.tokenizer)

    def take(self, pool: list[str], count: int) -> list[str]:
        """Draws values and removes them from the pool."""
        values = self.draw(pool, count)
        pool[:] = [value for value in pool if value not in values]
        return values

    def take_like(self, name: str) -> str:
        """Takes an unused name, of the same token length if there is one."""
        encode, names = self.setup.tokenizer.encode, self.shuffled(self.names)
        length = len(encode(f" {name}"))
        other = next((other for other in names if len(encode(f" {other}")) == length), names[0])
        self.names.remove(other)
        return other

    def recurring_person(self, topic: str) -> str:
        """Returns one of the few people whom the facts are about, of whom this topic is not yet told.

        A name that came only once would lead a keyword search to its fact, whatever the question's words.
        """
        free = [person for person in self._people if topic not in self._topics[person]]
        if not free:
            free = self.take(self.names, 1 if self._people else _RECURRING_PEOPLE)
            self._people += free
        person = self.rng.choice(free)
        self._topics[person].add(topic)
        return person

    def write(self, facts: Sequence[list[Line]]) -> tuple[list[tuple[Conversation, ...]], list[list[Place]]]:
        """Returns each twin's conversations, and the places of each fact's lines.

        Small talk fills the window and the attention sinks first, and one exchange follows each fact.
        """
        talk = ((message, message) for message in smalltalk(self.rng))
        opening_exchanges = max(self.setup.unit, self.setup.sinks) // _MIN_EXCHANGE_TOKENS + 1
        sessions: list[list[Sequence[Message]]] = [list(islice(talk, 2 * opening_exchanges))]
        places: list[list[Place]] = []
        skipped: Counter[int] = Counter()  # the months without a conversation, before each session
        for lines in facts:
            places.append([])
            for line in lines:
                if line.new_session:
                    sessions.append([])
                places[-1].append((len(sessions) - 1, len(sessions[-1])))
                reply = Message("assistant", self.rng.choice(_REPLIES))
                sessions[-1] += [[Message("user", text) for text in line.texts], (reply, reply)]
                if line.dated:
                    sessions.append([])
                    skipped.update({len(sessions) - back: self.rng.randrange(12) for back in (1, 2)})
            sessions[-1] += islice(talk, 2)

        first_month = 12 * 2015 + self.rng.randrange(12)
        # Twins are whole quarters apart, so a question about the month offers both the same four options.
        shift = self.rng.choice((3, 6, 9))
        twins: list[list[Conversation]] = [[], []]
        for number, session in enumerate(sessions):
            day = self.rng.randint(1, 28)
            first_month += skipped[number]
            for twin, conversations in enumerate(twins):
                year, month = divmod(first_month + number + twin * shift, 12)
                messages = tuple(pair[twin] for pair in session)
                conversations.append(Conversation(datetime(year, month + 1, day), messages))
        return list(map(tuple, twins)), places


def cluster_name(condition: Condition, number: int) -> str:
    """Names a fact. Each condition draws facts of its own, so their samples can be pooled."""
    return f"{'generated' if condition == 'plain' else condition}/{number}"


def twin_generators(
    setup: BenchmarkSetup,
    benchmark: str,
    samples: int,
    distance: int = 0,
    *,
    condition: Condition = "plain",
    one_fact_each: bool = False,
) -> Iterator[TwinGenerator]:
    """Yields a generator for each pair of histories. A fact gives two samples, one in each twin.

    `distance` is the longest at which they will be asked, in tokens.
    """
    opening, facts = max(setup.unit, setup.sinks), (samples + 1) // 2
    require(
        opening <= _MAX_OPENING_TOKENS,
        f"each history would open with {opening:,} tokens of small talk, and the limit is "
        f"{_MAX_OPENING_TOKENS:,}; lower window or distance_unit",
    )
    per_history = 1 if one_fact_each else _FACTS_PER_HISTORY
    tokens = 2 * math.ceil(facts / per_history) * (opening + distance)
    require(
        tokens <= _MAX_TOKENS,
        f"{samples:,} samples at these distances take {tokens:,} tokens of history, and the limit is "
        f"{_MAX_TOKENS:,}; lower samples or distances",
    )
    for numbers in split_evenly(range(facts), per_history):
        yield TwinGenerator(setup, benchmark if condition == "plain" else f"{benchmark}/{condition}", numbers)
