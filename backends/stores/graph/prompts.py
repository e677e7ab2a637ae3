"""The memory model's two prompts, the regular expressions that its replies must match, and their parsers."""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from memhorizon.backends.stores.common.replies import chat_turns
from memhorizon.core.reader import Messages

NOTHING = "none"

_PART = r"[^|\n]{1,100}"
_TRIPLE = rf"{_PART} \| {_PART} \| {_PART}( \| (since|until) [0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})?"
TRIPLES = rf"{NOTHING}|{_TRIPLE}(\n{_TRIPLE})*"
NUMBERS = rf"{NOTHING}|[0-9](, [0-9])*"

_EXTRACT_RULE = f"""List the facts in the text, one to a line, as: subject | relation | object
For "I", write the speaker. Word a state in the present tense. If the text says when a fact began or ended, \
add | since YYYY-MM-DD or | until YYYY-MM-DD. If there are no facts, say: {NOTHING}"""
# An example lets a small model follow the format.
_EXAMPLE_TEXT = "[2 June 2019]\nEdgar: Hello again! I moved to Ghent yesterday.\nEdgar: Ilka is my dentist."
EXAMPLE_LINES = ("Edgar | lives in | Ghent | since 2019-06-01", "Edgar | has the dentist | Ilka")
_SUPERSEDE_RULE = f"""Give the numbers of the old facts that cannot be true together with the new fact. \
If all can, say: {NOTHING}"""
_SUPERSEDE_EXAMPLES = (
    (["Edgar likes jazz", "Edgar lives in Ghent"], "Edgar lives in Bruges", "2"),
    (["Ilka owns a canoe", "Ilka works at night"], "Ilka owns a piano", NOTHING),
)


class Triple(NamedTuple):
    subject: str
    relation: str
    object: str
    since: date | None = None
    until: date | None = None

    @property
    def text(self) -> str:
        return f"{self.subject} {self.relation} {self.object}"


def for_extraction(text: str) -> Messages:
    return chat_turns(_EXTRACT_RULE, _EXAMPLE_TEXT, "\n".join(EXAMPLE_LINES), text)


def for_superseding(old: Sequence[str], new: str) -> Messages:
    examples = (text for facts, fact, reply in _SUPERSEDE_EXAMPLES for text in (_listed(facts, fact), reply))
    return chat_turns(_SUPERSEDE_RULE, *examples, _listed(old, new))


def parse_triple(line: str) -> Triple | None:
    """Returns None for a line in another form. A date that is not in the calendar is left out."""
    parts = [" ".join(part.split()) for part in re.sub(r"^\s*(?:[-*•]|\d+[.)])\s+", "", line).split("|")]
    if len(parts) < 3 or not all(parts[:3]):
        return None
    dates: dict[str, date] = {}
    for bound, day in re.findall(r"(since|until) (\d{4}-\d\d-\d\d)", " ".join(parts[3:]).lower()):
        try:
            dates[bound] = date.fromisoformat(day)
        except ValueError:
            continue
    return Triple(parts[0], parts[1], parts[2].removesuffix("."), **dates)


def parse_numbers(reply: str) -> set[int] | None:
    """Returns None for a reply that is neither a list of numbers nor "none"."""
    if re.fullmatch(r"(?:\d{1,3}\b|and|[\s,.])+", reply):
        return set(map(int, re.findall(r"\d+", reply)))
    return set() if reply.strip().lower().startswith(NOTHING) else None


def _listed(old: Sequence[str], new: str) -> str:
    numbered = (f"{number}. {fact}" for number, fact in enumerate(old, 1))
    return "\n".join(["Old facts:", *numbered, f"New fact: {new}"])
