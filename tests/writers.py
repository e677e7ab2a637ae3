"""A scripted perfect writer and reader for ThreeH's development wordings. They go by the text alone."""

import re

from memhorizon.tasks.benchmarks.threeh.templates import built_in_templates, vocabulary
from tests import tiny
from tests.scripted import ScriptedReader

NAMES = set(vocabulary().names)
_TEMPLATES = [each for group in built_in_templates("development").values() for each in group]


def _pattern(wording):
    return re.escape(wording).replace(r"\{key\}", r"(?P<key>\w+)").replace(r"\{value\}", r"(?P<value>\w+)")


def _relation(wording):
    return " ".join(re.sub(r"\{key\}('s)?|\{value\}|\.", "", wording).split())


# An earlier statement has the relation of the fact that overrides it.
_RELATIONS = {_pattern(link): _relation(link) for each in _TEMPLATES for link in each.links}
_RELATIONS |= {
    _pattern(wording): _relation(each.earlier or wording)
    for each in sorted(_TEMPLATES, key=lambda each: bool(each.earlier))
    if not each.implies
    for wording in filter(None, (each.earlier, each.fact))
}


def facts(text):
    """Returns each statement in order, with its subject, relation and object."""
    found = (
        (match.start(), match[0], (match["key"], relation, match["value"]))
        for pattern, relation in _RELATIONS.items()
        for match in re.finditer(pattern, text)
        if match["key"] in NAMES
    )
    return {sentence: triple for _, sentence, triple in sorted(found)}


def names_in(text):
    return [word for word in re.findall(r"\w+", text) if word in NAMES]


def about(question, lines):
    """Returns the lines about the question's person, and about those whom they lead to."""
    people = set(names_in(question))
    for _ in range(2):
        people |= {name for line in lines if people & set(names_in(line)[:1]) for name in names_in(line)}
    return [line for line in lines if people & set(names_in(line)[:1])]


def perfect_writer(messages):
    """Replies to any built-in store's prompt with every fact, in the form that the store asks for."""
    rule, text = messages[0]["content"], messages[-1]["content"]
    if "Your note so far" in rule:
        return " ".join(facts(text)) or "Nothing yet."
    if "Copy the facts" in rule:
        return "\n".join(facts(text)) or "none"
    if "subject | relation" in rule:
        return "\n".join(" | ".join(triple) for triple in facts(text).values()) or "none"
    if text.startswith("Old facts:"):
        stem = text.rpartition("New fact: ")[2].rpartition(" ")[0]
        return ", ".join(re.findall(rf"^(\d)\. {re.escape(stem)} \w+$", text, re.M)) or "none"
    if "archival_memory_insert" in rule:
        saved = facts(text.rpartition("Messages:")[2])
        return "\n".join(f'archival_memory_insert("{each}")' for each in saved) or "done"
    if "archival_memory_search" in rule:
        question = messages[3]["content"].rpartition("Message:")[2]
        results = about(question, [*facts(" ".join(each["content"] for each in messages[5::2]))])
        searched = names_in(" ".join(each["content"] for each in messages[4::2]))
        unsearched = [name for name in names_in(" ".join([question, *results])) if name not in searched]
        return f'archival_memory_search("{unsearched[0]}")' if unsearched else "done"
    if "New steps:" in text:
        return "\n".join(f"knowledge: {each}" for each in facts(text.rpartition("New steps:")[2])) or "none"
    bank, _, question = text.rpartition("Bank:")[2].partition("Next step:")
    needed = about(question, bank.strip().splitlines())
    return f"remind {needed[0].split('.')[0]}: {' '.join(facts(' '.join(needed)))}" if needed else "silent"


def perfect_reader(window):
    """Answers from the notes, and from as many of the latest events as the window holds beside them."""

    def choose(history, prompt):
        count, recent = lambda text: len(tiny.tokenizer().encode(text)), []
        room = window - sum(map(count, [*prompt.notes, prompt.text]))
        for text in reversed(history):
            if (room := room - count(text)) < 0:
                break
            recent.insert(0, text.strip())
        noted = (line for note in prompt.notes for line in re.split(r"(?<=\.)\s+", note.strip()))
        lines = about(
            prompt.text, [*(line for line in noted if "no longer" not in line), *facts(" ".join(recent))]
        )
        lines.sort(
            key=lambda line: bool(re.search("has changed to|password is", line))
        )  # these say that they are newer
        stated = [option for line in lines for option in prompt.options if line.endswith(f"{option}.")]
        return stated[-1] if stated else " no idea"

    return ScriptedReader(choose, perfect_writer)
