"""The episodes on which retention is trained and tested: a history, its labels, and a budget that changes."""

import math
from dataclasses import dataclass
from itertools import islice

from memhorizon.backends.stores.retention.features import Parsed, parse
from memhorizon.backends.stores.retention.rules import Item, split_with_rules
from memhorizon.core.episode import Event
from memhorizon.tasks.training.dialogue import Style, turns
from memhorizon.tasks.training.material import Material

EVENTS, INTERVAL = 80, 10
CHECKPOINTS = range(INTERVAL, EVENTS + 1, INTERVAL)  # the numbers of events after which memory is scored
_STYLES: tuple[Style, ...] = ("friends", "assistant", "texting", "notes", "friends", "prose")
_ROOM = 0.12, 0.4  # the least and the most, as a share of the history's bytes
_CHANGES = 2  # of the room, in each history
_FADED = 0.3  # how much less likely the first event is to be needed than the last


@dataclass(frozen=True)
class Memory:
    item: Item
    parsed: Parsed
    needed: bool  # questions ask for it
    critical: bool


@dataclass(frozen=True)
class History:
    events: list[Event]
    memories: list[Memory]  # the events' sentences, as the store splits them
    rooms: dict[int, int]  # the bytes for memories, by the number of events after which they apply

    def room(self, events: int) -> int:
        return self.rooms[max(after for after in self.rooms if after < events)]


def draw_histories(material: Material, count: int) -> list[History]:
    return [_history(material, _STYLES[index % len(_STYLES)]) for index in range(count)]


def _history(material: Material, style: Style) -> History:
    rng, events, memories = material.rng, [], []
    for number, turn in enumerate(islice(turns(material, style), EVENTS), 1):
        events.append(Event("\n".join(sentence.text for sentence in turn.sentences), str(number), turn.role))
        for sentence in turn.sentences:
            needed = rng.random() < sentence.asked * (1 - _FADED * (1 - number / EVENTS))
            for text, _ in split_with_rules(sentence.text, ()):
                item = Item(text, str(number), number, turn.role)
                memories.append(Memory(item, parse(text, turn.role), needed, sentence.critical))
    size = sum(memory.item.size for memory in memories)
    changes = sorted(rng.sample(CHECKPOINTS[1:-1], _CHANGES))
    rooms = {after: int(size * math.exp(rng.uniform(*map(math.log, _ROOM)))) for after in (0, *changes)}
    return History(events, memories, rooms)
