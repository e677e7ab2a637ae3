"""File memory, as coding agents keep it, with consolidation between conversations ("dreaming").

Each subject has a Markdown file to read, and a journal of the edits that made it. It follows no paper.
"""

import hashlib
import json
import re
import shutil
import tempfile
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import regex

from memhorizon.backends.stores.common.batching import BatchingStore, format_events
from memhorizon.backends.stores.common.options import Count, Length
from memhorizon.backends.stores.common.origins import trace_record
from memhorizon.backends.stores.common.ranking import bm25_scores, rank_nonzero
from memhorizon.backends.stores.common.records import Record, fit_notes
from memhorizon.backends.stores.common.replies import whole_lines
from memhorizon.backends.stores.common.text import content_words
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.store import Note, Query
from memhorizon.core.suite.registry import store

_EXTRACT_RULE = "Copy the facts worth keeping, one to a line. If there are none, say: none"
_EXAMPLE = "Edgar was born in Ghent."  # lets a small model follow the format
_EXTRACT_PROMPT = (
    {"role": "system", "content": _EXTRACT_RULE},
    {"role": "user", "content": f"user: Hello again!\nuser: {_EXAMPLE}\nassistant: Okay."},
    {"role": "assistant", "content": _EXAMPLE},
)
_DREAM_RULE = (
    "These notes are in order of time. Give the numbers of those that a later one makes untrue. "
    "If there are none, say: none"
)
_DREAM_LINES = 12  # the model is shown only so many of a note's newest lines
_DREAM_TOKENS = 4 * _DREAM_LINES
_NOT_NAMES = re.compile("i|my|we|our|you|your|he|she|it|they|this|that|there|user|assistant", re.I)
# A word for a past event, or any text that this English rule cannot judge.
_HAPPENED = re.compile(r"\b(?:today|yesterday|tonight|ago|last|was|were|had|\w{3,}ed)\b|[^\W\x00-\x7f]", re.I)


@dataclass(frozen=True, order=True)
class Line:
    number: int  # over all subjects, in the order written
    text: str
    time: str  # ISO 8601, or empty
    sources: tuple[str, ...]  # the events that it cites
    origins: tuple[str, ...]  # the other events that it may have come from
    user: str | None = None
    state: str = "holds"  # or superseded, or merged

    @property
    def record(self) -> Record:
        text = f"(superseded) {self.text}" if self.state == "superseded" else self.text
        return Record(text, self.sources, time=datetime.fromisoformat(self.time) if self.time else None)


class Subject(NamedTuple):
    """What one file is about. Two users never share a file."""

    name: str
    user: str | None


@store("files")
@dataclass
class Files(BatchingStore):
    """File memory: a model copies facts into versioned notes on disk, one a subject, which BM25 searches."""

    dreaming: bool = False  # after each conversation, merge repeated lines and mark superseded ones
    k: Count = 4
    every: Length | None = None  # tokens between extractions in a long conversation
    export: str | None = field(default=None, metadata={"incidental": True})  # a folder for copies

    _lines_written: int = field(default=0, init=False)
    _changed_subjects: dict[Subject, None] = field(default_factory=dict, init=False)

    def check(self, budget: Budget) -> None:
        super().check(budget)
        require(self.export is None or Path(self.export).is_absolute(), "export must be an absolute path")

    def has_fixed_version(self) -> bool:
        return self.export is None  # a reused job would export nothing

    def process(self, events: list[Event]) -> None:
        facts = self._extract(format_events(events))
        self.services.tally("writes")
        self.services.tally("empty writes", not facts)
        for fact in facts:
            record = trace_record(fact, events)
            subject, time = (
                Subject(_first_name(fact), record.user),
                record.time.isoformat() if record.time else "",
            )
            self._lines_written += 1
            line = Line(self._lines_written, fact, time, record.sources, record.origins, record.user)
            self._edit(subject, "add", [line])
            self.services.tally("facts written")
            if self.dreaming:
                self._changed_subjects[subject] = None

    def end_conversation(self) -> None:
        self.process_queue()
        for subject in self._changed_subjects:
            self._supersede_by_model(subject, self._merge_repeats(subject)[-_DREAM_LINES:])
        self._changed_subjects.clear()

    def forget(self, event_id: str) -> None:
        """Removes the lines that came from the event, in every version."""
        super().forget(event_id)
        for journal in list(self.services.folder.glob("*.jsonl")):
            edits = _load(journal)
            versions = (line for lines in edits for line in lines)
            if erased := {line.number for line in versions if event_id in line.sources + line.origins}:
                title = journal.with_suffix(".md").read_text(encoding="utf-8").partition("\n")[0]
                kept = [[line for line in lines if line.number not in erased] for lines in edits]
                _save(journal, title, kept)

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        lines = [line for line in self._lines() if query.may_see(line.user)]
        top = rank_nonzero(bm25_scores(query.text, [line.text for line in lines]))[: self.k]
        top.sort(key=lambda index: lines[index].state != "holds")
        return fit_notes([lines[index].record for index in top], query, max_tokens, self.services)

    def contents(self) -> list[Note]:
        return [line.record.note() for line in self._lines()] + super().contents()

    def close(self) -> None:
        if self.export:
            Path(self.export).mkdir(parents=True, exist_ok=True)
            copy = tempfile.mkdtemp(prefix="history-", dir=self.export)
            shutil.copytree(self.services.folder, copy, dirs_exist_ok=True)

    def _extract(self, text: str) -> list[str]:
        """Returns the facts that the model copies. It has room to copy all of the text."""
        messages = [*_EXTRACT_PROMPT, {"role": "user", "content": text}]
        reply = self.services.reply(messages, self.services.count(text) + 8)
        whole = "\n".join(whole_lines(reply))
        whole = whole if _EXAMPLE in text else whole.replace(_EXAMPLE, "")
        lines = (re.sub(r"^\s*(?:[-*•]|\d+[.)])\s+", "", line).strip() for line in whole.splitlines())
        return [fact for fact in dict.fromkeys(lines) if content_words(fact) not in ([], ["none"])]

    def _merge_repeats(self, subject: Subject) -> list[Line]:
        """Merges the lines that have the same words. Returns those that still hold."""
        by_wording: dict[object, Line] = {}
        for line in _replay(_load(self._journal(subject))):
            if line.state != "holds":
                continue
            # The same event on two days is two events.
            wording = (*content_words(line.text), line.time[:10] if _HAPPENED.search(line.text) else "")
            if older := by_wording.get(wording):
                sources = tuple(dict.fromkeys(older.sources + line.sources))
                line = replace(line, sources=sources, origins=older.origins + line.origins)
                self._edit(subject, "merge", [replace(older, state="merged"), line])
            by_wording[wording] = line
        return sorted(by_wording.values())

    def _supersede_by_model(self, subject: Subject, lines: list[Line]) -> None:
        if len(lines) < 2:
            return
        listed = "\n".join(f"{number}. {line.record.note().text}" for number, line in enumerate(lines, 1))
        messages = [{"role": "system", "content": _DREAM_RULE}, {"role": "user", "content": listed}]
        written = self.services.reply(messages, _DREAM_TOKENS)
        reply = written.text.rstrip("0123456789") if written.cut else written.text  # "1" may be half of "12"
        self.services.tally("dreams")
        if re.fullmatch(r"(?:\d{1,3}\b|and|[\s,.])+", reply.strip()):
            named = set(map(int, re.findall(r"\d+", reply)))
            for number, line in enumerate(lines[:-1], 1):
                if number in named:
                    self._edit(subject, "supersede", [replace(line, state="superseded")], "the model said so")
        elif content_words(reply)[:1] != ["none"]:
            self.services.tally("dreams whose reply could not be parsed", fault=True)

    def _edit(self, subject: Subject, action: str, lines: list[Line], reason: str = "") -> None:
        """Adds these lines, or replaces those with their numbers, as a new version."""
        journal = self._journal(subject)
        edits = [*_load(journal), lines]
        title = subject.name if subject.user is None else f"{subject.name} ({' '.join(subject.user.split())})"
        _save(journal, f"# {title}", edits)
        version = f"{title}, version {len(edits)}"
        self.services.log(action, lines[0].text, f"{version}; {reason}" if reason else version)

    def _lines(self) -> list[Line]:
        journals = self.services.folder.glob("*.jsonl")
        return sorted(line for journal in journals for line in _replay(_load(journal)))

    def _journal(self, subject: Subject) -> Path:
        # A subject is the user's text, so only its letters and digits go into a path.
        stem = re.sub(r"[^a-z0-9]", "", subject.name.lower())[:40]
        digest = hashlib.sha256(ascii(subject).encode()).hexdigest()[:16]
        return self.services.folder / f"{stem}-{digest}.jsonl"


def _load(journal: Path) -> list[list[Line]]:
    rows = journal.read_bytes().splitlines() if journal.exists() else []
    return [json.loads(row, object_hook=_line) for row in rows]


def _line(fields: dict[str, Any]) -> Line:
    tuples: dict[str, Any] = {name: tuple(fields[name]) for name in ("sources", "origins")}
    return Line(**fields | tuples)


def _replay(edits: list[list[Line]]) -> list[Line]:
    latest = {line.number: line for lines in edits for line in lines}
    return [line for line in latest.values() if line.state != "merged"]


def _save(journal: Path, title: str, edits: list[list[Line]]) -> None:
    rows = "".join(json.dumps([*map(asdict, lines)], ensure_ascii=False) + "\n" for lines in edits)
    page = f"{title}\n\n" + "".join(f"- {line.record.note().text}\n" for line in _replay(edits))
    for path, text in ((journal, rows), (journal.with_suffix(".md"), page)):
        if any(edits):
            path.write_text(text, encoding="utf-8", errors="replace")
        else:
            path.unlink()


def _first_name(fact: str) -> str:
    """Returns the first capitalised word that may be a name."""
    words = (word for word in regex.findall(r"\w+", fact) if word[0].isupper() and content_words(word))
    return next((word for word in words if not _NOT_NAMES.fullmatch(word)), "general")
