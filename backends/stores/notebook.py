"""Notes on disk. For each there is a Markdown file to read, and a journal of the edits that made it."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Line:
    number: int  # over the whole notebook, in the order written
    text: str
    date: str
    sources: tuple[str, ...]
    state: str = "holds"  # or superseded, or merged

    @property
    def shown(self) -> str:
        return " ".join(filter(None, [self.date, "(superseded)" * (self.state == "superseded"), self.text]))


class Notebook:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def lines(self, subject: str) -> list[Line]:
        """The newest version of a note."""
        return _current(_edits(self._journal(subject)))

    def all_lines(self) -> list[Line]:
        lines = (line for journal in self._folder.glob("*.jsonl") for line in _current(_edits(journal)))
        return sorted(lines, key=lambda line: line.number)

    def edit(self, subject: str, lines: list[Line]) -> int:
        """Adds these lines, or replaces those with their numbers. Returns the new version's number."""
        journal = self._journal(subject)
        edits = [*_edits(journal), lines]
        _save(journal, subject, edits)
        return len(edits)

    def erase(self, event_id: str) -> None:
        """From every version."""
        for journal in list(self._folder.glob("*.jsonl")):
            edits = list(_edits(journal))
            gone = {line.number for edit in edits for line in edit if event_id in line.sources}
            if gone:
                title = journal.with_suffix(".md").read_text(encoding="utf-8").partition("\n")[0]
                kept = [[line for line in edit if line.number not in gone] for edit in edits]
                _save(journal, title.removeprefix("# "), kept)

    def _journal(self, subject: str) -> Path:
        # A subject is the user's text, so it never decides more of a path than letters and digits.
        stem, digest = re.sub(r"[^a-z0-9]", "", subject.lower())[:40], hashlib.sha256(ascii(subject).encode())
        return self._folder / f"{stem}-{digest.hexdigest()[:6]}.jsonl"


def _edits(journal: Path) -> Iterator[list[Line]]:
    for row in journal.read_text(encoding="utf-8", errors="replace").split("\n") if journal.exists() else ():
        if row:
            yield [replace(Line(**line), sources=tuple(line["sources"])) for line in json.loads(row)]


def _current(edits: Iterable[list[Line]]) -> list[Line]:
    latest = {line.number: line for edit in edits for line in edit}
    return [line for line in latest.values() if line.state != "merged"]


def _save(journal: Path, subject: str, edits: list[list[Line]]) -> None:
    rows = "".join(json.dumps([*map(asdict, edit)], ensure_ascii=False) + "\n" for edit in edits)
    page = f"# {subject}\n\n" + "".join(f"- {line.shown}\n" for line in _current(edits))
    for path, text in ((journal, rows), (journal.with_suffix(".md"), page)):
        if any(edits):
            path.write_text(text, encoding="utf-8", errors="replace")
        else:
            path.unlink()
