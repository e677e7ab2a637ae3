"""The evidence of a data file's questions, sentence by sentence, and means with intervals over histories."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from scipy.special import stdtrit

from memhorizon.analysis.statistics.intervals import Sums
from memhorizon.backends.stores.common.ranking import bm25_tokenize
from memhorizon.backends.stores.retention.rules import split_with_rules
from memhorizon.core.episode import Event
from memhorizon.tasks.benchmarks.chat.timeline import event_at
from memhorizon.tasks.datasets.formats import read_histories


@dataclass(frozen=True)
class Evidence:
    """A message that a question needs. Files mark whole messages, so its key sentence is an estimate."""

    event: Event
    sentences: list[str]
    key: int  # the sentence that shares most words with the question and its answer, or the first such


@dataclass(frozen=True)
class Marked:
    events: list[Event]
    questions: list[tuple[str, list[Evidence]]]  # those with an answer and with evidence


def read_marked(path: Path) -> Iterator[Marked]:
    for history in read_histories(path):
        talks = history.conversations
        events = [event_at(talks, (i, j)) for i, talk in enumerate(talks) for j in range(len(talk.messages))]
        speakers = {word for words in bm25_tokenize([*{e.role or "" for e in events}]) for word in words}
        questions = []
        for gold in (each for each in history.questions if not each.abstain):
            wanted = set(bm25_tokenize([f"{gold.text} {gold.answer}"])[0]) - speakers
            needed = (event_at(talks, place) for place in gold.evidence)
            if evidence := [_evidence(event, wanted) for event in needed if event.text.strip()]:
                questions.append((gold.text, evidence))
        yield Marked(events, questions)


def _evidence(event: Event, wanted: set[str]) -> Evidence:
    sentences = [text for text, _ in split_with_rules(event.text, ())]
    shared = [len(wanted.intersection(words)) for words in bm25_tokenize(sentences)]
    return Evidence(event, sentences, shared.index(max(shared)))


def percent(clusters: Sequence[Sequence[float]]) -> str:
    """Formats the mean of all values with Student's 95% interval, taking each cluster as one draw."""
    clusters = [each for each in clusters if len(each)]
    sums = Sums.of([sum(each) for each in clusters], [len(each) for each in clusters])
    half = stdtrit(len(clusters) - 1, 0.975) * sums.variance**0.5
    return f"{100 * sums.mean:.1f} ± {100 * half:.1f}"


def gain(new: Sequence[Sequence[float]], old: Sequence[Sequence[float]]) -> str:
    """Formats the paired difference of two systems' values."""
    return percent([[a - b for a, b in zip(*pair, strict=True)] for pair in zip(new, old, strict=True)])
