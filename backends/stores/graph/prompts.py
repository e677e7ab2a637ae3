"""The memory model's two prompts, the regular expressions that its replies must match, and their parsers."""

import re
from datetime import date
from typing import NamedTuple

from memhorizon.backends.stores.common.replies import chat_turns
from memhorizon.core.reader import Messages

NOTHING = "none"

_PART = r"[^|\n]{1,100}"
_TRIPLE = rf"{_PART} \| {_PART} \| {_PART}( \| (since|until) [0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})?"
TRIPLES = rf"{NOTHING}|{_TRIPLE}(\n{_TRIPLE})*"
VERDICT = "yes|no"

_EXTRACT_RULE = f"""List the facts in the text, one to a line, as: subject | relation | object
For "I", write the speaker. Word a state in the present tense. If the text says when a fact began or ended, \
add | since YYYY-MM-DD or | until YYYY-MM-DD. If there are no facts, say: {NOTHING}"""
# An example lets a small model follow the format.
_EXAMPLE_TEXT = """[2 June 2019]
Ilka: Hello again! What's new?
Edgar: I bought a red kayak, and I moved to Ghent yesterday.
Ilka: Wow! My dentist is Ruud."""
EXAMPLE_LINES = (
    "Edgar | bought | a red kayak",
    "Edgar | lives in | Ghent | since 2019-06-01",
    "Ilka | has the dentist | Ruud",
)
# It asks about one pair, since a small model that is given a list names one of them nearly every time.
_SUPERSEDE_RULE = "Does the new fact make the old one false? Reply yes or no."
_SUPERSEDE_EXAMPLES = (
    *("Old: Edgar likes jazz\nNew: Edgar lives in Bruges", "no"),
    *("Old: Edgar lives in Ghent\nNew: Edgar lives in Bruges", "yes"),
    *("Old: Ilka owns a canoe\nNew: Ilka owns a piano", "no"),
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


def for_superseding(old: str, new: str) -> Messages:
    return chat_turns(_SUPERSEDE_RULE, *_SUPERSEDE_EXAMPLES, f"Old: {old}\nNew: {new}")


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


def parse_verdict(reply: str) -> bool | None:
    """Returns None for a reply that starts with neither yes nor no."""
    found = re.match(rf"\W*({VERDICT})\b", reply.lower())
    return found[1] == "yes" if found else None
