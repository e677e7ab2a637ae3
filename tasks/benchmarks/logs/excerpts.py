"""Cuts stretches from the histories, each with the messages that questions can be tied to."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Event
from memhorizon.core.text.transcript import Transcript
from memhorizon.tasks.benchmarks.logs.histories import HistoryPool, main_speaker
from memhorizon.tasks.datasets.history import Conversation, Message, Place

_MIN_SPAN = 16_384  # tokens in which anchors are looked for, or the longest distance if that is more
_ESTIMATE_MARGIN = 1.25
_SPARE_TOKENS = 32  # kept after the longest distance


@dataclass(frozen=True)
class Needs:
    """What an excerpt must have. Lengths are in tokens."""

    before: int  # the first anchor
    between: int  # two anchors
    after: int  # the last anchor
    min_anchors: int
    max_anchors: int
    suits: Callable[[Event, int], bool] = lambda event, tokens: True  # whether a message can be an anchor


@dataclass(frozen=True)
class Excerpt:
    events: tuple[Event, ...]
    anchors: tuple[int, ...]  # the indices of some of the speaker's messages
    speaker: str
    source: tuple[int, ...]  # the numbers of its histories

    @property
    def spoken(self) -> list[str]:
        return [event.text for event in self.events if event.role == self.speaker]


def draw_excerpts(
    pool: HistoryPool, sources: Iterable[tuple[int, ...]], needs: Needs, tokenizer: Tokenizer, seed: str
) -> Iterator[Excerpt]:
    """Yields an excerpt of each history in turn, and then starts again. It ends if none has one."""
    queue, rng = deque(sources), random.Random(seed)
    most = needs.before + max(_MIN_SPAN, needs.after) + needs.after  # messages, each a token or more
    while queue:
        source = queue.popleft()
        events = pool.events(source, most, rng)
        speaker = main_speaker(events)
        starts = _roomy_starts(events, speaker, needs, pool)
        for start in dict.fromkeys([rng.choice(starts or [0]), 0]):
            kept, anchors = _cut(events[start:], speaker, needs, tokenizer)
            if anchors:
                queue.append(source)
                yield Excerpt(tuple(kept), tuple(anchors), speaker, source)
                break


def _roomy_starts(events: Sequence[Event], speaker: str, needs: Needs, pool: HistoryPool) -> list[int]:
    """Returns the speaker's messages from which an excerpt should have all its anchors, by estimate."""
    turns = [index for index, event in enumerate(events) if event.role == speaker]
    starts = list(accumulate(map(pool.estimate, events), initial=0.0))
    latest, found = starts[-1] - _ESTIMATE_MARGIN * needs.after, 0
    for index in reversed(turns):
        if starts[index + 1] <= latest and needs.suits(
            events[index], round(starts[index + 1] - starts[index])
        ):
            latest, found = min(starts[index], starts[index + 1] - needs.between), found + 1
        if found == needs.max_anchors:
            return [turn for turn in turns if starts[turn] + _ESTIMATE_MARGIN * needs.before <= starts[index]]
    return []


def _cut(
    events: Sequence[Event], speaker: str, needs: Needs, tokenizer: Tokenizer
) -> tuple[list[Event], list[int]]:
    """Returns the events up to the longest distance after the last anchor, and the anchors."""
    transcript, ends, anchors = Transcript(), list[int](), list[int]()
    position, earliest, latest = 0, needs.before, needs.before + max(_MIN_SPAN, needs.after)
    for index, event in enumerate(events):
        tokens = len(transcript.entry(event).tokens(tokenizer))
        is_open = len(anchors) < needs.max_anchors and position <= latest
        if is_open and position >= earliest and event.role == speaker and needs.suits(event, tokens):
            anchors.append(index)
            earliest = position + needs.between
        position += tokens
        ends.append(position)
        if not is_open and (not anchors or position >= ends[anchors[-1]] + needs.after):
            break
    anchors = [index for index in anchors if ends[index] + needs.after <= position]
    if len(anchors) < needs.min_anchors:
        return [], []
    end = ends[anchors[-1]] + needs.after
    last = next(index for index, reached in enumerate(ends) if reached >= end)
    text = text_prefix(events[last].text, end - ends[last - 1] + _SPARE_TOKENS, tokenizer)
    final = events[last] if text == events[last].text else replace(events[last], text=text, calls=())
    return [*events[:last], final], anchors


def text_prefix(text: str, tokens: int, tokenizer: Tokenizer) -> str:
    """Returns about that many tokens of the text's start."""
    ids = tokenizer.encode(text)
    return text if len(ids) <= tokens else text[: len(tokenizer.decode(ids[:tokens]))]


def to_conversations(events: Iterable[Event]) -> tuple[tuple[Conversation, ...], list[Place]]:
    """Returns the events as conversations, and the place of each event in them."""
    conversations: list[Conversation] = []
    places: list[Place] = []
    for _, group in groupby(events, lambda event: event.conversation):
        messages = tuple(
            Message(each.role or "", each.text, each.calls, each.tool, each.time) for each in group
        )
        places += [(len(conversations), index) for index in range(len(messages))]
        conversations.append(Conversation(None, messages))
    return tuple(conversations), places
