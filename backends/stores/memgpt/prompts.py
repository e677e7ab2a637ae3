"""The memory model's prompts, the regular expressions that its calls must match, and their parser."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memhorizon.backends.stores.common.replies import chat_turns, format_sections
from memhorizon.core.reader import Messages

DONE = "done"
APPEND, REPLACE, INSERT = "core_memory_append", "core_memory_replace", "archival_memory_insert"
RECALL_SEARCH, ARCHIVE_SEARCH = "conversation_search", "archival_memory_search"

_TEXT = r'"[^"\\\n]{1,400}"'
_WRITE = rf"(({APPEND}|{INSERT})\({_TEXT}\)|{REPLACE}\({_TEXT}, {_TEXT}\))"
WRITE_CALLS = rf"{DONE}|{_WRITE}(\n{_WRITE})*"
SEARCH_CALL = rf"{DONE}|({RECALL_SEARCH}|{ARCHIVE_SEARCH})\({_TEXT}(, page=[1-9])?\)"

_PRESSURE_RULE = f"""You manage an assistant's memory. Its window is nearly full, and the messages will soon \
leave it. Save what matters, with one call on each line, or reply {DONE}.
{APPEND}("fact") keeps a key fact in view. There is room for only a few.
{REPLACE}("old text", "new text") corrects core memory. To delete a line, give "-" as the new text.
{INSERT}("fact") keeps any other fact, where it can be searched."""
_SEARCH_RULE = f"""You manage an assistant's memory. Find what it needs to reply to the message. Make one \
call, or reply {DONE} once you have seen enough.
{ARCHIVE_SEARCH}("words") searches the facts that you saved.
{RECALL_SEARCH}("words") searches all earlier messages.
For more results, repeat a call with page=2."""
# An example lets a small model follow the format.
EXAMPLE_FACTS = ("Edgar is allergic to sesame.", "Edgar's dentist is Ilka.")
_PRESSURE_EXAMPLE = (
    "Messages:\nEdgar: Hello again! I'm allergic to sesame.\nEdgar: Ilka is my dentist.",
    f'{APPEND}("{EXAMPLE_FACTS[0]}")\n{INSERT}("{EXAMPLE_FACTS[1]}")',
)
_SEARCH_EXAMPLE = ("Message:\nWho is Edgar's dentist?", f'{RECALL_SEARCH}("Edgar dentist")')

_CALL = re.compile(r"(?:[-*] +)?(\w+)\((.*)\)[.;]?")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ARGUMENTS = {APPEND: 1, REPLACE: 2, INSERT: 1, RECALL_SEARCH: 1, ARCHIVE_SEARCH: 1}


class ToolCall(NamedTuple):
    name: str
    texts: tuple[str, ...]
    page: int = 1


def for_pressure(core: Sequence[str], summary: Sequence[str], messages: str) -> Messages:
    sections = {"Core memory": core, "Summary of older messages": summary, "Messages": [messages]}
    return chat_turns(_PRESSURE_RULE, *_PRESSURE_EXAMPLE, format_sections(sections))


def for_search(core: Sequence[str], summary: Sequence[str], message: str) -> Messages:
    sections = {"Core memory": core, "Summary of older messages": summary, "Message": [message]}
    return chat_turns(_SEARCH_RULE, *_SEARCH_EXAMPLE, format_sections(sections))


def with_result(messages: Messages, calls: str, result: str) -> Messages:
    return [*messages, {"role": "assistant", "content": calls}, {"role": "user", "content": result}]


def is_done(line: str) -> bool:
    return line.strip(" .\"'*()").lower() == DONE


def parse_call(line: str) -> ToolCall | None:
    """Returns None unless the line calls one of the tools with its arguments, which may be named."""
    if not (found := _CALL.fullmatch(line)):
        return None
    texts = tuple(" ".join(re.sub(r'\\(["\\])', r"\1", text).split()) for text in _STRING.findall(found[2]))
    page = re.search(r"(\d{1,6})\s*$", found[2])
    is_valid = len(texts) == _ARGUMENTS.get(found[1]) and texts[0]
    return ToolCall(found[1], texts, max(1, int(page[1])) if page else 1) if is_valid else None
