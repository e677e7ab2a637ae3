"""Logs what a system held at each probe, and the decisions that led there, for `memhorizon memory`."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from memhorizon.core.episode import Decision, Note

_MAX_CHARACTERS = 64_000  # of a store that is logged note by note; more would be a copy of the data
_EXCERPT_CHARACTERS = 600
_MAX_DECISIONS = 12  # that a turn's answer reports
_ADDED, _REMOVED, _UNLISTED = "+", "-", "?"


@dataclass(frozen=True, slots=True)
class Entry:
    history: int
    probe: int  # the first one that it affects
    part: str
    action: str
    text: str
    reason: str = ""


class MemoryLog:
    """One history's log. It holds only the changes from one probe to the next."""

    def __init__(self, history: int = 0) -> None:
        self.history = history
        self.probe = 0
        self.entries: list[Entry] = []
        self._decisions: deque[Decision] = deque(maxlen=_MAX_DECISIONS)
        self._contents: dict[str, Counter[str] | str] = {}

    def decision(self, part: str, action: str, text: str, reason: str) -> None:
        self.entries.append(Entry(self.history, self.probe, part, str(action), str(text), str(reason)))
        self._decisions.append(Decision(str(action), str(text)[:_EXCERPT_CHARACTERS], str(reason)))

    @contextmanager
    def at_probe(self, probe: int | None) -> Iterator[None]:
        """Logs decisions under an earlier probe, as those of its later trials are."""
        current, self.probe = self.probe, self.probe if probe is None else probe
        try:
            yield
        finally:
            self.probe = current

    def pop_decisions(self) -> tuple[Decision, ...]:
        """Returns the latest decisions since the last call."""
        decisions = tuple(self._decisions)
        self._decisions.clear()
        return decisions

    def record_contents(self, part: str, notes: Sequence[Note] | None, probe: int) -> None:
        """Logs how a store's notes or a context's slots have changed, or why they are not listed."""
        before = self._contents.get(part, Counter())
        if notes is None or sum(len(note.text) for note in notes) > _MAX_CHARACTERS:
            reason = f"{len(notes):,} notes, too many to log" if notes else "it does not list its contents"
            self._contents[part] = reason
            changes = [] if reason == before else [(_UNLISTED, reason)]
        else:
            self._contents[part] = now = Counter(note.text for note in notes)
            old = Counter[str]() if isinstance(before, str) else before
            changes = [(_UNLISTED, "")] if isinstance(before, str) else []
            changes += [(_REMOVED, text) for text in (old - now).elements()]
            changes += [(_ADDED, text) for text in (now - old).elements()]
        self.entries += [Entry(self.history, probe, part, *change) for change in changes]


def to_jsonl(logs: Iterable[MemoryLog]) -> str:
    return "".join(f"{json.dumps(asdict(entry))}\n" for log in logs for entry in log.entries)


def without_text(lines: str, reason: str) -> str:
    """Returns a log in which each part gives this reason, in place of its contents and decisions."""
    first: dict[tuple[int, str], Entry] = {}
    for entry in (Entry(**json.loads(line)) for line in lines.splitlines()):
        first.setdefault((entry.history, entry.part), Entry(entry.history, 0, entry.part, _UNLISTED, reason))
    return "".join(f"{json.dumps(asdict(entry))}\n" for entry in first.values())


def replay_log(lines: str, history: int, probe: int) -> tuple[dict[str, list[str]], list[Entry]]:
    """Returns what each part held at this probe, and the decisions up to it."""
    held: dict[str, list[str]] = defaultdict(list)
    decisions = []
    for entry in (Entry(**json.loads(line)) for line in lines.splitlines()):
        if entry.history != history or entry.probe > probe:
            continue
        if entry.action == _UNLISTED:
            held[entry.part] = [f"({entry.text})"] if entry.text else []
        elif entry.action == _ADDED:
            held[entry.part].append(entry.text)
        elif entry.action == _REMOVED:
            held[entry.part].remove(entry.text)
        else:
            decisions.append(entry)
    return dict(held), decisions


def excerpt(notes: Sequence[Note], wanted: Container[str]) -> str:
    """Returns as many notes as fit: first those that cite a wanted event, and then the newest."""
    citing = [index for index, note in enumerate(notes) if any(source in wanted for source in note.sources)]
    shown: dict[int, str] = {}
    room = _EXCERPT_CHARACTERS
    for index in dict.fromkeys([*citing, *reversed(range(len(notes)))]):
        text = notes[index].text.strip()
        if len(text) > room and shown:
            break
        shown[index] = text if len(text) <= room else f"{text[:room]}…"
        room = max(0, room - len(text))
    lines, omitted = [shown[index] for index in sorted(shown)], len(notes) - len(shown)
    return "\n".join([*lines, f"… and {omitted:,} more"] if omitted else lines)
